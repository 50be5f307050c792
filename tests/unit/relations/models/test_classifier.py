"""The classifier, its features, and the path model that +Aug and +Rep add to them."""

import numpy as np
import pytest
import torch
from word_pairs import IS_A_PATH

from taxograft.relations.config import PRESETS
from taxograft.relations.extraction.dependency_paths import swap_placeholders
from taxograft.relations.extraction.path_store import PathCount
from taxograft.relations.models.classifier import RelationClassifier
from taxograft.relations.models.dataset import RelationDataset, compute_relation_loss
from taxograft.relations.models.pair_features import ClassifierVocabulary, build_pair_features
from taxograft.relations.models.path_dataset import PathTripleDataset, compute_negative_sampling_loss
from taxograft.relations.models.path_model import PathModel, PathNetwork

AND_PATH = "X/NOUN/ROOT/- Y/NOUN/conj/<"
OF_PATH = "the/DET/det/> X/NOUN/ROOT/- of/ADP/prep/< Y/NOUN/pobj/<"
PATHS = [IS_A_PATH, AND_PATH, OF_PATH]
PAIRS = [("a", "b"), ("c", "d"), ("b", "a"), ("a", "d")]
PATHS_BY_PAIR = [
    [PathCount(IS_A_PATH, "", 3), PathCount(AND_PATH, "", 1)],
    [PathCount(IS_A_PATH, "", 9)],
    [PathCount(AND_PATH, "", 2)],
    [],
]
ALL_ROWS = np.arange(len(PAIRS))
EMBEDDING_SIZE = 6
WORD_VECTORS = np.random.default_rng(0).normal(size=(4, EMBEDDING_SIZE)).astype(np.float32)
VOCABULARY = ClassifierVocabulary.from_training_data(PAIRS[:1], PATHS)


@pytest.fixture(scope="module")
def path_model():
    """Trained on (a, b) with `IS_A_PATH`, (b, a) with `OF_PATH` and (c, d) with `AND_PATH`."""
    torch.manual_seed(0)
    triples = np.array([[0, 1, 0], [1, 0, 2], [2, 3, 1]] * 20)
    dataset = PathTripleDataset(WORD_VECTORS, triples, noise_table=np.arange(3), negative_count=5, seed=0)
    network = PathNetwork(EMBEDDING_SIZE, hidden_size=100, path_count=3)
    optimizer = torch.optim.Adam(network.parameters(), 0.01)
    for epoch in range(30):
        optimizer.zero_grad()
        compute_negative_sampling_loss(network, dataset.get_batch(np.arange(60), epoch)).sum().backward()
        optimizer.step()
    return PathModel(network, PATHS, ["X is Y", "X and Y", "the X of Y"])


def build_classifier_and_features(preset, path_model):
    config = PRESETS[preset]
    torch.manual_seed(0)
    features = build_pair_features(PAIRS, WORD_VECTORS, PATHS_BY_PAIR, VOCABULARY, config, path_model)
    return RelationClassifier(config, VOCABULARY, EMBEDDING_SIZE, relation_count=3), features


def test_path_model_predicts_both_word_orders_with_x_as_first_word(path_model):
    [[(forward, _), (backward, _)]] = path_model.predict_paths(WORD_VECTORS[:1], WORD_VECTORS[1:2], top_k=1)
    assert forward.path == IS_A_PATH
    assert (backward.path, backward.phrase) == (swap_placeholders(OF_PATH), "the Y of X")


def test_reversing_a_pair_swaps_the_halves_of_its_representation(path_model):
    forward, backward = path_model.compute_representations(WORD_VECTORS[:2], WORD_VECTORS[1::-1])
    np.testing.assert_allclose(forward, np.roll(backward, 100), atol=1e-6)


@torch.no_grad()
def test_pair_encoding_is_frequency_weighted_mean_of_path_encodings():
    classifier, features = build_classifier_and_features("npb", None)
    mixed, is_a, conjunction, empty = classifier.encode_pairs(features.get_batch(ALL_ROWS, None))
    torch.testing.assert_close(mixed, 0.75 * is_a + 0.25 * conjunction)
    step_ids = torch.tensor(features.paths.step_ids[1, :2]).long()
    steps = torch.cat([embedding(ids) for embedding, ids in zip(classifier.step_embeddings, step_ids.T)], 1)
    unpadded_states, _ = classifier.lstm(steps)
    torch.testing.assert_close(conjunction, unpadded_states[-1])
    assert empty.abs().sum() > 0


def test_augmentation_adds_2k_paths_of_frequency_1_and_retains_the_empty_path(path_model):
    _, features = build_classifier_and_features("npb-aug", path_model)
    paths = features.paths
    assert paths.path_indices.lengths.tolist() == [8, 7, 7, 7]
    np.testing.assert_allclose(paths.link_weights[:8], np.array([3, 1, 1, 1, 1, 1, 1, 1]) / 10)
    assert not paths.step_ids[paths.path_indices[3][0]].any()


@pytest.mark.parametrize(
    ("preset", "expected_size"),
    [
        ("npb", 60),
        ("lexnet", 72),
        ("lexnet-h", 60),
        ("lexnet-aug", 72),
        ("lexnet-rep", 272),
        ("lexnet-aug-rep", 272),
    ],
)
def test_output_layer_input_size_matches_the_paper(preset, expected_size, path_model):
    classifier, features = build_classifier_and_features(preset, path_model)
    assert classifier.encode_pairs(features.get_batch(ALL_ROWS, None)).shape == (4, expected_size)


@pytest.mark.parametrize("preset", ["lexnet-aug-rep", "default"])
def test_dropout_depends_on_epoch_and_not_on_batch(preset, path_model):
    classifier, features = build_classifier_and_features(preset, path_model)
    dataset = RelationDataset(features, np.array([0, 1, 2, 0]))

    def compute_total_loss(rows, epoch):
        return compute_relation_loss(classifier, dataset.get_batch(rows, epoch)).sum()

    full_batch_loss = compute_total_loss(ALL_ROWS, 3)
    split_batch_loss = compute_total_loss(ALL_ROWS[:1], 3) + compute_total_loss(ALL_ROWS[1:], 3)
    next_epoch_loss = compute_total_loss(ALL_ROWS, 4)
    assert abs(full_batch_loss - split_batch_loss) < abs(full_batch_loss - next_epoch_loss) / 10
    full_batch_loss.backward()
    assert classifier.word_offsets.weight.grad.any(1).tolist() == [False, True, True]
