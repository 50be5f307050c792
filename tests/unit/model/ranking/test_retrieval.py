import numpy as np
from scipy import sparse

from taxograft.model.ranking.retrieval import NAME_WEIGHT, NeighborIndex, RetrievalFeatures
from taxograft.model.ranking.score_keys import unpack_keys


def test_neighbors_equal_those_of_dense_products_without_each_excluded_node():
    rng, node_count = np.random.default_rng(0), 300
    text, name = rng.standard_normal((2, node_count, 8), np.float32)
    terms = rng.random((node_count, 50), np.float32) * (rng.random((node_count, 50)) < 0.2)
    nodes = 2 * np.arange(node_count)
    features = RetrievalFeatures(text, name, sparse.csr_array(terms), excluded_nodes=nodes)
    neighbors = NeighborIndex(nodes, features).find_neighbors(features, 5)

    cosines = text @ text.T
    np.fill_diagonal(cosines, -np.inf)
    scores = cosines + NAME_WEIGHT * name @ name.T + terms @ terms.T
    for keys, expected in (neighbors.by_cosine, cosines), (neighbors.by_retrieval_score, scores):
        actual_scores, actual_nodes = unpack_keys(keys)
        np.testing.assert_allclose(actual_scores, -np.sort(-expected)[:, : keys.shape[1]], atol=1e-4)
        np.testing.assert_allclose(
            actual_scores, np.take_along_axis(expected, actual_nodes // 2, 1), atol=1e-4
        )
