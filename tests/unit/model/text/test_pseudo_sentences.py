from factories import make_taxonomy_from_edges

from taxograft.model.text.pseudo_sentences import build_context_sentences, build_pseudo_sentences

NAMES = ["device", "phone", "disk", "ssd", "floppy", "isolated"]
TAXONOMY = make_taxonomy_from_edges(
    NAMES, [("device", "phone"), ("phone", "disk"), ("disk", "ssd"), ("disk", "floppy")]
)


def test_pseudo_sentences_use_the_paper_templates_and_pool_the_concept_name():
    sentences = build_pseudo_sentences(TAXONOMY, 2, 4, seed=0, max_path_length=24)
    assert {text for text, _ in sentences[2]} == {
        "device, phone is a superclass of disk",
        "ssd is a subclass of disk",
        "floppy is a subclass of disk",
    }
    assert "phone, disk, ssd is a subclass of device" in {text for text, _ in sentences[0]}
    assert [{text[start:] for text, start in group} for group in sentences] == [{name} for name in NAMES]


def test_context_sentences_list_the_nearest_ancestors():
    sentences = build_context_sentences(TAXONOMY, [0, 3], TAXONOMY.graph.first_parents, 2)
    assert [sentence.text for sentence in sentences] == ["device", "phone, disk, ssd"]


def test_exponentially_many_paths_are_capped_and_seeded():
    names = [f"{level}{side}" for level in range(60) for side in "ab"]
    edges = [
        (f"{level}{parent}", f"{level + 1}{child}")
        for level in range(59)
        for parent in "ab"
        for child in "ab"
    ]
    taxonomy = make_taxonomy_from_edges(names, edges)
    sentences = build_pseudo_sentences(taxonomy, 2, 4, seed=0, max_path_length=24)
    assert len(set(sentences[60])) == 6
    assert sentences == build_pseudo_sentences(taxonomy, 2, 4, seed=0, max_path_length=24)
    assert sentences != build_pseudo_sentences(taxonomy, 2, 4, seed=1, max_path_length=24)
