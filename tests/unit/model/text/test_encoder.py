import numpy as np
import pytest
import torch
from factories import TINY_ENCODER_DIRECTORY
from transformers import AutoModel, AutoTokenizer

from taxograft.core.errors import InputError
from taxograft.core.storage_path import StoragePath
from taxograft.model.device import supports_bf16
from taxograft.model.nn.int8_linear import supports_int8
from taxograft.model.text.encoder import TextEncoder
from taxograft.model.text.encoder_source import EncoderSource
from taxograft.model.text.projection import l2_normalize
from taxograft.model.text.sentences import Sentence, hash_sentences

CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def encoder(encoder_source):
    return TextEncoder(encoder_source, max_tokens=16)


def compute_token_states(directory, *texts, use_token_type_ids=True):
    """Run one text or pair through transformers alone."""
    inputs = AutoTokenizer.from_pretrained(directory)(*texts, return_tensors="pt")
    if not use_token_type_ids:
        del inputs["token_type_ids"]
    with torch.no_grad():
        return AutoModel.from_pretrained(directory)(**inputs).last_hidden_state[0]


def test_batched_vectors_equal_those_of_transformers(encoder, encoder_source):
    # The name also occurs earlier in the sentence, where it must not be pooled.
    text = "tea, green tea is a superclass of green tea"
    long_states = compute_token_states(encoder_source.get_local_directory(), text)
    short_states = compute_token_states(encoder_source.get_local_directory(), "jam")
    sentences = [Sentence(text, text.rindex("green")), Sentence(text), Sentence("jam", 0)]
    expected = l2_normalize(
        torch.stack([long_states[-3:-1].mean(0), long_states.mean(0), short_states[1]]).numpy()
    )
    actual = l2_normalize(
        encoder.embed_sentences(sentences * 2)[hash_sentences(sentences)].astype(np.float32)
    )
    assert (actual * expected).sum(1).min() > 0.999
    assert actual[0] @ expected[1] < 0.95


def test_truncated_pseudo_sentence_keeps_its_concept_name(encoder):
    prefix = "thing, " * 500 + "is a superclass of "
    [text] = encoder.tokenize_sentences([Sentence(prefix + "blue cheese", len(prefix))])
    assert len(text.token_ids) == 16
    assert encoder.tokenizer.decode(text.token_ids[text.pooled_span]) == "blue cheese"


def test_text_without_tokens_gets_a_finite_vector(encoder):
    assert np.isfinite(encoder.embed_sentences([Sentence("\u200b", 0), Sentence("\u200b")]).vectors).all()


@pytest.mark.parametrize("is_format_4", [True, False])
def test_pairs_get_token_type_ids_only_in_new_models(is_format_4):
    entry = EncoderSource.from_name(str(TINY_ENCODER_DIRECTORY)).to_manifest()
    if not is_format_4:
        del entry["pooling"], entry["token_type_ids"]
    source = EncoderSource.from_manifest(entry, StoragePath.from_uri(TINY_ENCODER_DIRECTORY))
    encoder = TextEncoder(source, 32, trainable=True)  # A trainable encoder is in fp32 on every device.
    pairs = [("red oak", "desk lamp rope"), ("salt", "clay")]
    expected = [
        compute_token_states(TINY_ENCODER_DIRECTORY, *pair, use_token_type_ids=is_format_4).mean(0)
        for pair in pairs
    ]
    actual = encoder.encode_tokens(encoder.tokenize_pairs(pairs)).cpu()
    torch.testing.assert_close(actual, torch.stack(expected))


@pytest.mark.skipif(supports_bf16(CPU) or not supports_int8(CPU), reason="needs an x86 CPU without bf16")
def test_int8_is_used_only_if_the_manifest_allows_it():
    entry = EncoderSource.from_name(str(TINY_ENCODER_DIRECTORY)).to_manifest()
    assert entry.pop("int8") is False
    exact_vectors, int8_vectors = (
        TextEncoder(
            EncoderSource.from_manifest(entry | extra, StoragePath.from_uri(TINY_ENCODER_DIRECTORY)), 16, CPU
        )
        .embed_sentences([Sentence("red oak"), Sentence("desk lamp")])
        .vectors
        for extra in ({}, {"int8": True})
    )
    assert 0 < np.abs(int8_vectors - exact_vectors).max() < 0.05 * np.abs(exact_vectors).max()


def test_pickled_weights_are_copied_as_safetensors(tmp_path):
    model = AutoModel.from_pretrained(TINY_ENCODER_DIRECTORY)
    model.config.save_pretrained(tmp_path / "pickled")
    AutoTokenizer.from_pretrained(TINY_ENCODER_DIRECTORY).save_pretrained(tmp_path / "pickled")
    torch.save(model.state_dict(), tmp_path / "pickled" / "pytorch_model.bin")
    EncoderSource.from_name(str(tmp_path / "pickled")).copy_to(StoragePath.from_uri(tmp_path / "copy"))
    assert not list((tmp_path / "copy").glob("*.bin"))
    actual, expected = (
        TextEncoder(EncoderSource.from_name(str(directory)), 16).embed_sentences([Sentence("oak")]).vectors
        for directory in (tmp_path / "copy", TINY_ENCODER_DIRECTORY)
    )
    np.testing.assert_array_equal(actual, expected)


def test_missing_encoder_directory_raises_input_error(tmp_path):
    with pytest.raises(InputError, match="Cannot get the encoder"):
        EncoderSource.from_name(str(tmp_path / "absent"))
