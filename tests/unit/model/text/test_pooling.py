"""Compares `TextEncoder` with sentence-transformers, on variants of a tiny encoder that it saves."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from factories import TINY_ENCODER_DIRECTORY
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.modules import (
    Dense,
    LayerNorm,
    Normalize,
    Pooling,
    Transformer,
)

from taxograft.core.errors import InputError
from taxograft.core.storage_path import StoragePath
from taxograft.model.text.embedding_cache import EmbeddingCache
from taxograft.model.text.encoder import TextEncoder
from taxograft.model.text.encoder_source import EncoderSource
from taxograft.model.text.projection import l2_normalize
from taxograft.model.text.sentences import Sentence, hash_sentences
from taxograft.model.text.trainable_encoder import TrainableEncoder

HIDDEN_SIZE = 16
MAX_TOKENS = 32
TEXTS = ["red oak desk", "salt", "knee pad with a wire rope and a clay drum"]
MODES = ["mean", "cls", "max", "lasttoken", "weightedmean", "mean_sqrt_len_tokens"]


@pytest.fixture(autouse=True)
def seed_torch():
    torch.manual_seed(0)


def save_encoder(directory, mode="mean", *later_modules, prompt=None, include_prompt=True, **save_options):
    """Save the tiny encoder with the given modules, and return sentence-transformers' vectors of `TEXTS`."""
    modules = [
        Transformer(str(TINY_ENCODER_DIRECTORY)),
        Pooling(HIDDEN_SIZE, mode, include_prompt),
        *later_modules,
    ]
    prompt_options = {"prompts": {"topic": prompt}, "default_prompt_name": "topic"} if prompt else {}
    model = SentenceTransformer(modules=modules, device="cpu", **prompt_options)
    model.save(str(directory), create_model_card=False, **save_options)
    return model.encode(TEXTS)


def encode_texts(source):
    encoder = TextEncoder(source, MAX_TOKENS, torch.device("cpu"), trainable=True)  # In fp32 on every device.
    return encoder.encode_tokens(encoder.tokenize_sentences(list(map(Sentence, TEXTS)))).detach().numpy()


def assert_encodes_as(source, expected):
    np.testing.assert_allclose(encode_texts(source), expected, atol=1e-5)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(("prompt", "include_prompt"), [(None, True), ("lamp ", True), ("lamp ", False)])
def test_each_pooling_mode_and_prompt_matches_sentence_transformers(tmp_path, mode, prompt, include_prompt):
    expected = save_encoder(tmp_path, mode, prompt=prompt, include_prompt=include_prompt)
    assert_encodes_as(EncoderSource.from_name(str(tmp_path)), expected)


@pytest.mark.parametrize(
    ("flag", "mode"), [("cls_token", "cls"), ("max_tokens", "max"), ("lasttoken", "lasttoken")]
)
def test_pooling_mode_is_read_from_boolean_flags(tmp_path, flag, mode):
    expected = save_encoder(tmp_path, mode)
    flags = {"pooling_mode_mean_tokens": False, f"pooling_mode_{flag}": True}
    (tmp_path / "1_Pooling" / "config.json").write_text(json.dumps(flags))
    assert_encodes_as(EncoderSource.from_name(str(tmp_path)), expected)


@pytest.mark.parametrize("safe_serialization", [True, False])
def test_dense_modules_match_sentence_transformers_after_a_copy(tmp_path, safe_serialization):
    modules = Dense(HIDDEN_SIZE, 8), Dense(8, 5, bias=False, activation_function=None), Normalize()
    expected = save_encoder(tmp_path / "original", "cls", *modules, safe_serialization=safe_serialization)
    source = EncoderSource.from_name(str(tmp_path / "original"))
    source.copy_to(copy_directory := StoragePath.from_uri(tmp_path / "copy"))
    assert not list((tmp_path / "copy").rglob("*.bin"))
    copied_source = EncoderSource.from_manifest(json.loads(json.dumps(source.to_manifest())), copy_directory)
    assert copied_source == replace(source, stored_directory=copy_directory)
    for checked_source in (source, copied_source):
        np.testing.assert_allclose(l2_normalize(encode_texts(checked_source)), expected, atol=1e-5)
    assert TextEncoder(source, MAX_TOKENS).embed_sentences([Sentence("red oak", 4)]).vectors.shape == (1, 5)


def test_exported_encoder_keeps_its_pooling_prompt_and_dense_layers(tmp_path):
    expected = save_encoder(tmp_path / "original", "max", Dense(HIDDEN_SIZE, 8), prompt="lamp ")
    source = EncoderSource.from_name(str(tmp_path / "original"))
    network = TrainableEncoder(source, MAX_TOKENS, frozen_fraction=0.0)
    exported_source = network.export_encoder(source, StoragePath.from_uri(tmp_path / "exported"))
    sentences = list(map(Sentence, TEXTS))
    actual = TextEncoder(exported_source, MAX_TOKENS).embed_sentences(sentences)[hash_sentences(sentences)]
    np.testing.assert_allclose(actual, expected, atol=0.03)  # The export is in bf16.


@pytest.mark.parametrize(("declared_mode", "trained_mode"), [("max", "mean"), ("cls", "cls")])
def test_model_of_format_3_keeps_the_pooling_it_was_trained_with(tmp_path, declared_mode, trained_mode):
    save_encoder(tmp_path / "declared", declared_mode, Dense(HIDDEN_SIZE, 8), prompt="lamp ")
    entry = {"name": "tiny", "revision": "0", "stored": True}
    source = EncoderSource.from_manifest(entry, StoragePath.from_uri(tmp_path / "declared"))
    assert_encodes_as(source, save_encoder(tmp_path / "trained", trained_mode))


@pytest.mark.parametrize(
    ("mode", "prompt", "shares_cache"),
    [("mean", None, True), ("cls", None, True), ("max", None, False), ("mean", "lamp ", False)],
)
def test_cache_is_shared_with_format_3_only_if_the_vectors_are_equal(tmp_path, mode, prompt, shares_cache):
    save_encoder(tmp_path, mode, Normalize(), prompt=prompt)
    source = EncoderSource.from_name(str(tmp_path))
    format_3_source = EncoderSource(source.name, source.revision, source.stored_directory)
    root = StoragePath.from_uri(tmp_path / "cache")
    new_cache = EmbeddingCache(root, source, MAX_TOKENS)
    format_3_cache = EmbeddingCache(root, format_3_source, MAX_TOKENS)
    assert (new_cache.directory == format_3_cache.directory) == shares_cache
    assert np.array_equal(encode_texts(source), encode_texts(format_3_source)) == shares_cache


@pytest.mark.parametrize(
    ("mode", "later_modules", "message"),
    [
        (("mean", "max"), [], "pooling modes mean, max"),
        ("mean", [LayerNorm(HIDDEN_SIZE)], "LayerNorm"),
        ("mean", [Normalize(), Dense(HIDDEN_SIZE, 8)], "supported sequence"),
        ("mean", [Dense(HIDDEN_SIZE, 8, use_residual=True)], "use_residual"),
        ("mean", [Dense(HIDDEN_SIZE, 8, activation_function=torch.nn.PReLU())], "PReLU"),
    ],
)
def test_unsupported_modules_raise_input_error(tmp_path, mode, later_modules, message):
    save_encoder(tmp_path, mode, *later_modules)
    with pytest.raises(InputError, match=message):
        EncoderSource.from_name(str(tmp_path))


def test_missing_dense_weights_raise_input_error(tmp_path):
    save_encoder(tmp_path, "mean", Dense(HIDDEN_SIZE, 8))
    (tmp_path / "2_Dense" / "model.safetensors").unlink()
    with pytest.raises(InputError, match="weights in 2_Dense are missing"):
        EncoderSource.from_name(str(tmp_path))
