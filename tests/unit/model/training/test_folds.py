import numpy as np
from factories import make_random_taxonomy

from taxograft.model.config import FoldSettings
from taxograft.model.training.folds import sample_folds, truncate_folds

GRAPH = make_random_taxonomy(400, 0).graph


def concatenate_query_nodes(folds):
    return np.concatenate([fold.query_nodes for fold in folds])


def test_one_round_queries_every_concept_and_growth_holds_out_complete_sibling_sets():
    def count_complete_sibling_sets(growth):
        folds = sample_folds(GRAPH, FoldSettings(growth=growth, min_queries=0), 0)
        assert set(concatenate_query_nodes(folds)) == set(range(400))
        parents = np.flatnonzero(GRAPH.children.lengths > 1)
        return sum(
            np.isin(GRAPH.children[parent], fold.held_out_nodes).all() for fold in folds for parent in parents
        )

    assert count_complete_sibling_sets(0.5) > 3 * count_complete_sibling_sets(0) + 5


def test_max_queries_and_truncation_limit_the_query_count():
    folds = sample_folds(GRAPH, FoldSettings(max_queries=150), 0)
    query_nodes = concatenate_query_nodes(folds)
    assert len(query_nodes) == 150
    np.testing.assert_array_equal(concatenate_query_nodes(truncate_folds(folds, 70)), query_nodes[:70])
