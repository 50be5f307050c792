from taxograft.taxonomy.formats.loader import load_taxonomy


def test_synsets_are_read_with_synonyms_and_without_examples(write_file, load_paths, tmp_path):
    write_file(
        "index.noun", "  1 License\ncity n 2 1 @ 2 0 00000009 00000001\nnew_york n 1 1 @ 1 0 00000002\n"
    )
    write_file(
        "data.noun",
        "  1 License\n"
        '00000001 15 n 02 city 0 urban_center 0 001 ~i 00000002 n 0000 | a town; a big one; "a city grew"  \n'
        "00000002 15 n 01 New_York 0 002 @i 00000001 n 0000 + 00000007 v 0101 | a port  \n",
    )
    concepts = load_taxonomy(tmp_path).taxonomy.concepts
    assert load_paths(tmp_path) == {"city.n.02": "city", "new_york.n.01": "city > New York"}
    assert concepts.descriptions == ["a town; a big one", "a port"]
    assert concepts.synonyms == [["urban center"], []]
