"""The sparse kernels, against dense matrix products."""

import numpy as np
import pytest
import torch
from scipy import sparse

from taxograft.model.ranking.inverted_index import InvertedIndex
from taxograft.model.ranking.pair_index import PairIndex
from taxograft.model.ranking.postings import Postings
from taxograft.model.ranking.ragged_tensor import RaggedTensor

QUERY_COUNT, NODE_COUNT, TERM_COUNT = 9, 30, 60
parametrize_dense_term_count = pytest.mark.parametrize("dense_term_count", [0, 4, TERM_COUNT])


def make_term_matrix(row_count, seed):
    """Return a matrix with an empty row, a few frequent terms, and terms that no row has."""
    rng, shape = np.random.default_rng(seed), (row_count, TERM_COUNT)
    weights = rng.random(shape, np.float32) * (rng.random(shape) < 1 / np.arange(1, TERM_COUNT + 1))
    weights[1] = 0
    return sparse.csr_array(weights)


def to_dense_rows(postings):
    weights = np.zeros((TERM_COUNT, postings.node_count), np.float32)
    weights[postings.terms] = postings.weights.toarray()
    return weights.T


QUERY_TERMS, NODE_TERMS = make_term_matrix(QUERY_COUNT, 0), make_term_matrix(NODE_COUNT, 1)
DOT_PRODUCTS = QUERY_TERMS.toarray() @ NODE_TERMS.toarray().T


@parametrize_dense_term_count
def test_sparse_and_dense_products_sum_to_the_dot_products(dense_term_count):
    index = InvertedIndex.from_postings(Postings.from_rows(NODE_TERMS), dense_term_count)
    scores = torch.zeros(QUERY_COUNT, NODE_COUNT)
    query_weights = index.add_sparse_products(RaggedTensor.from_matrix(QUERY_TERMS), scores)
    np.testing.assert_allclose(scores + query_weights @ index.dense_weights, DOT_PRODUCTS, atol=1e-6)


@parametrize_dense_term_count
def test_pair_products_sum_to_the_dot_products_of_the_pairs(dense_term_count):
    index = InvertedIndex.from_postings(Postings.from_rows(NODE_TERMS), dense_term_count)
    is_pair = np.random.default_rng(2).random(DOT_PRODUCTS.shape) < 0.2
    is_pair[-1] = False
    nodes = RaggedTensor.from_sorted_rows(*torch.tensor(is_pair).nonzero().T.contiguous(), QUERY_COUNT)
    pairs = PairIndex(nodes, NODE_COUNT)
    sums = torch.zeros(len(pairs))
    for pair_indices, _, products in index.iter_pair_products(RaggedTensor.from_matrix(QUERY_TERMS), pairs):
        sums.index_add_(0, pair_indices, products)
    assert sums.any()
    np.testing.assert_allclose(sums, DOT_PRODUCTS[is_pair], atol=1e-6)


def test_index_without_terms_adds_nothing():
    postings = Postings.from_rows(sparse.csr_array((NODE_COUNT, TERM_COUNT), dtype=np.float32))
    scores = torch.zeros(QUERY_COUNT, NODE_COUNT)
    index = InvertedIndex.from_postings(postings, 4)
    assert index.add_sparse_products(RaggedTensor.from_matrix(QUERY_TERMS), scores).shape == (QUERY_COUNT, 0)
    assert not scores.any()


def test_taking_nodes_keeps_their_weights_and_only_their_terms():
    nodes = np.array([1, 4, 20])
    postings = Postings.from_rows(NODE_TERMS).take_nodes(nodes)
    np.testing.assert_array_equal(to_dense_rows(postings), NODE_TERMS[nodes].toarray())
    assert postings.lengths.all()
