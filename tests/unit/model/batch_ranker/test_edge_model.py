from types import SimpleNamespace

import numpy as np
import pytest
from factories import make_random_taxonomy

from taxograft.model.batch_ranker.edge_model import EdgeModel

DIMENSION = 16


def fit_edge_model(graph, vectors):
    node_features = SimpleNamespace(vectors=vectors, vector_indices=np.arange(graph.node_count)[None])
    return EdgeModel.from_index(SimpleNamespace(graph=graph, node_features=node_features))


def test_edge_model_recovers_the_direction_of_the_edges():
    graph, generator = make_random_taxonomy(300, 0).graph, np.random.default_rng(0)
    vectors = np.zeros((graph.node_count, DIMENSION), np.float32)
    for node in np.argsort(graph.depths)[1:]:
        vectors[node] = vectors[graph.first_parents[node]] + generator.normal(0, 0.2, DIMENSION)
        vectors[node, 0] = 0.2 * graph.depths[node]
    model = fit_edge_model(graph, vectors.astype(np.float16))

    nodes = np.flatnonzero(graph.depths > 1)
    children, parents = vectors[nodes], vectors[graph.first_parents[nodes]]
    assert (model.compute_generality_gaps(children, parents[:, None]) > 0).mean() > 0.9
    likelihoods = model.compute_likelihoods(children, np.stack([parents, generator.permutation(parents)], 1))
    assert (likelihoods[:, 0] >= likelihoods[:, 1]).mean() > 0.9


@pytest.mark.parametrize("concept_count", [3, 30], ids=["no edge", "equal vectors"])
def test_degenerate_taxonomy_gives_finite_weights(concept_count):
    graph = make_random_taxonomy(concept_count, 0).graph
    model = fit_edge_model(graph, np.zeros((graph.node_count, DIMENSION), np.float16))
    assert all(np.isfinite(weights).all() for weights in vars(model).values())
