from dataclasses import replace

import numpy as np
from ranking_jobs import BLOCK, SPLIT, make_local_job

from taxograft.model.batch_ranker.batch_context import BatchContext
from taxograft.model.batch_ranker.decided_queries import DecidedQueries
from taxograft.model.batch_ranker.edge_model import EdgeModel
from taxograft.model.batch_ranker.links import compute_link_features
from taxograft.model.batch_ranker.ranker import Adaptation, BatchRanker
from taxograft.model.batch_ranker.regression import compute_logits
from taxograft.model.batch_ranker.summaries import POSITION_COUNT, summarize_queries
from taxograft.model.batch_ranker.weights import load_pretrained_weights
from taxograft.model.feature_ranker.term_overlaps import build_retrieval_postings, build_retrieval_terms
from taxograft.model.feature_ranker.term_vectors import TermVectors
from taxograft.model.ranking.postings import Postings

JOB = make_local_job()
INDEX = JOB.indexed_model.unpartitioned_index.get_result()
QUERIES = summarize_queries(INDEX, BLOCK, JOB.rank_block(BLOCK, POSITION_COUNT))
EDGE_MODEL = EdgeModel.from_index(INDEX)
CONTEXT = BatchContext.from_summaries(INDEX, EDGE_MODEL, QUERIES)
WEIGHTS = load_pretrained_weights()


def test_pretrained_weights_name_exactly_the_computed_features():
    decided = DecidedQueries(QUERIES, SPLIT.parents, INDEX.graph.node_count)
    ranker = BatchRanker(INDEX, WEIGHTS, CONTEXT, Adaptation(decided))
    candidates = ranker.build_candidates(QUERIES)
    peers = CONTEXT.queries.find_peers(QUERIES)
    assert WEIGHTS.link.keys() == compute_link_features(WEIGHTS, CONTEXT, QUERIES, peers).keys()
    assert WEIGHTS.leaf_rate.keys() == CONTEXT.statistics.keys()
    assert WEIGHTS.parent.keys() == ranker.get_pretrained_features(candidates).keys()
    assert (
        WEIGHTS.confidence.keys()
        == ranker.compute_confidence_features(
            QUERIES, candidates, ranker.compute_parent_logits(candidates)
        ).keys()
    )


def test_leaf_rate_rises_when_the_batch_gathers_at_leaves():
    def compute_leaf_logit(nodes):
        queries = QUERIES.map_nodes(np.resize(nodes, INDEX.graph.node_count))
        return compute_logits(
            BatchContext.from_summaries(INDEX, EDGE_MODEL, queries).statistics, WEIGHTS.leaf_rate
        )

    is_leaf = INDEX.graph.children.lengths == 0
    non_leaf_logit, leaf_logit = (compute_leaf_logit(np.flatnonzero(mask)) for mask in (~is_leaf, is_leaf))
    assert non_leaf_logit + 1 < WEIGHTS.leaf_rate["bias"] < leaf_logit


def test_correction_vanishes_for_one_query_and_for_a_batch_of_moves():
    def get_strength(context):
        return BatchRanker(INDEX, WEIGHTS, context).strength

    assert get_strength(replace(CONTEXT, reparenting_rate=0)) > 0.9
    assert get_strength(replace(CONTEXT, reparenting_rate=0.15)) < 0.05
    assert (
        get_strength(BatchContext.from_summaries(INDEX, EDGE_MODEL, QUERIES.take_rows(np.zeros(3, int)))) == 0
    )


def test_queries_are_retrieved_by_the_same_terms_as_nodes():
    term_vectors = TermVectors.from_concepts(SPLIT.taxonomy.concepts)
    terms = build_retrieval_terms(term_vectors, INDEX.preprocessor.idf_table)
    expected = build_retrieval_postings(INDEX.node_features.terms).take_nodes(np.arange(len(SPLIT.taxonomy)))
    postings = Postings.from_rows(terms)
    assert terms.nnz > 0
    np.testing.assert_array_equal(postings.terms, expected.terms)
    assert (postings.weights != expected.weights).nnz == 0
