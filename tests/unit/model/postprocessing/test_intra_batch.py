import networkx as nx
import numpy as np
import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from taxograft.model.batch_ranker.links import LinkProposals
from taxograft.model.postprocessing.intra_batch import IntraBatchLinks


def make_proposals(keys, parent_keys, probabilities):
    return LinkProposals(*map(np.array, (keys, parent_keys, probabilities)))


def make_links(ids, proposals):
    return IntraBatchLinks([pa.table({"id": list(ids), "name": list(map(str.upper, ids))})], [proposals])


def test_weakest_link_of_a_cycle_and_improbable_links_are_dropped():
    proposals = make_proposals(range(6), [1, 2, 0, 0, 5, 4], [0.9, 0.6, 0.8, 0.1, 0.7, 0.6])
    parents = make_links("abcdef", proposals).find_parents(proposals)
    assert parents["id"].to_pylist() == ["b", None, "a", None, "f", None]
    assert parents["name"].to_pylist() == ["B", None, "A", None, "F", None]


def test_query_outside_the_sample_is_linked_to_the_smallest_id_of_a_repeated_text():
    links = make_links("cab", make_proposals([1, 1, 1], [1, 1, 1], [0, 0, 0]))
    assert links.find_parents(make_proposals([7, 8], [1, 1], [0.9, 0.1]))["id"].to_pylist() == ["a", None]


@given(st.integers(0, 2**32), st.integers(2, 12))
def test_links_form_a_forest_that_is_independent_of_the_order(seed, query_count):
    def find_links(keys):
        proposals = make_proposals(keys, parent_keys[keys], probabilities[keys])
        parent_ids = make_links(list(map(str, keys)), proposals).find_parents(proposals)["id"].to_pylist()
        return {(key, int(parent_id)) for key, parent_id in zip(keys, parent_ids) if parent_id}

    generator = np.random.default_rng(seed)
    parent_keys = generator.integers(query_count, size=query_count)
    probabilities = generator.choice([0.1, 0.5, 0.9], query_count)
    links = find_links(np.arange(query_count))
    assert nx.is_directed_acyclic_graph(nx.DiGraph(list(links)))
    assert links <= set(enumerate(parent_keys))
    assert links == find_links(generator.permutation(query_count))
