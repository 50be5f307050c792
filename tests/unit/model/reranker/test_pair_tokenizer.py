import pytest

from taxograft.model.reranker.pair_tokenizer import PairTokenizer
from taxograft.model.text.encoder import TextEncoder


@pytest.fixture(scope="module")
def encoder(encoder_source):
    return TextEncoder(encoder_source, max_tokens=32)


@pytest.mark.parametrize(
    ("query_text", "segments"),
    [("Woks", ["Cookware: pots", " < Kitchen", " > Pans", "; Pots"]), ("[SEP]", [""]), ("", ["Tea"])],
)
def test_tokens_and_types_equal_those_of_the_whole_pair(encoder, query_text, segments):
    [expected] = encoder.tokenize_pairs([(query_text, "".join(segments))])
    assert PairTokenizer(encoder, 12).tokenize_pair(query_text, segments) == expected
    assert set(expected.token_type_ids) == {0, 1}


def test_each_segment_is_truncated_so_that_later_ones_remain(encoder):
    text = PairTokenizer(encoder, 4).tokenize_pair("tea " * 99, ["pot " * 99, " < " + "cup " * 99, " > mug"])
    assert encoder.tokenizer.decode(text.token_ids) == "tea tea tea tea pot pot pot pot < cup > mug"


def test_pair_never_exceeds_the_limit_of_the_encoder(encoder):
    text = PairTokenizer(encoder, 1000).tokenize_pair("tea " * 9999, ["pot " * 9999] * 7)
    assert len(text.token_ids) == len(text.token_type_ids) == encoder.max_tokens
    assert encoder.tokenizer.id_to_token(text.token_ids[-1]) == "[SEP]"
