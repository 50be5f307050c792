from factories import make_taxonomy_from_edges

TAXONOMY = make_taxonomy_from_edges(["a", "b", "c"], [("a", "b")])


def test_networkx_export_has_concept_ids_and_no_virtual_nodes():
    digraph = TAXONOMY.to_networkx()
    assert (list(digraph.nodes), list(digraph.edges)) == (["a", "b", "c"], [("a", "b")])


def test_fingerprint_that_keys_stored_decisions_does_not_change():
    assert TAXONOMY.fingerprint == "e424c721f3275e62b58938bd"
