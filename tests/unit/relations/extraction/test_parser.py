from word_pairs import IS_A_PATH, requires_parser

from taxograft.relations.extraction.dependency_paths import extract_occurrences
from taxograft.relations.extraction.parser import DEFAULT_PARSER, DependencyParser


@requires_parser
def test_multi_word_noun_term_is_one_token_in_any_inflection():
    parser = DependencyParser(
        DEFAULT_PARSER, ["Olive_Oil", "Hot Dogs", "extra virgin olive oil", "dog", "run away"]
    )
    sentences = [
        "A  dog is an animal.",
        "Olive oils are fats.",
        "The hot dog is a sausage.",
        "Cats run away from dogs.",
    ]
    rows = extract_occurrences(parser.parse_paragraphs(sentences)).to_pylist()
    is_a_pairs = {(row["word1"], row["word2"]) for row in rows if row["path"] == IS_A_PATH}
    assert is_a_pairs == {("dog", "animal"), ("olive oil", "fat"), ("hot dogs", "sausage")}
    for unexpected_step in ("hot/", "olive/", "run_away"):
        assert not any(unexpected_step in row["path"] for row in rows)
