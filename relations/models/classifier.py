"""NPB, LexNET and their variants: one network over a pair's dependency paths and word vectors."""

from functools import cache
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from ...model.device import supports_bf16
from ...model.nn.onednn import OneDnnLinear, compute_tanh
from ..config import RelationConfig
from .pair_features import (
    DROPOUT_MASK_COUNT,
    UNKNOWN_ID,
    ClassifierVocabulary,
    PairBatch,
    PathBatch,
    uses_paths,
)

_MAX_LEMMA_EMBEDDING_SIZE = 50
_POS_EMBEDDING_SIZE = 4
_LABEL_EMBEDDING_SIZE = 5
_DIRECTION_EMBEDDING_SIZE = 1
_WORD_VECTOR_COUNTS = {"none": 0, "joined": 2, "multiplied": 3}


class RelationClassifier(nn.Module):
    """Classifies a pair from the concatenation of its word vectors, mean path vector and +Rep representation."""

    stored_names: ClassVar[dict[str, str]] = {"word_offsets": "moves", "step_embeddings": "parts"}

    def __init__(
        self,
        config: RelationConfig,
        vocabulary: ClassifierVocabulary,
        embedding_size: int,
        relation_count: int,
        lemma_vectors: np.ndarray | None = None,
    ) -> None:
        """`lemma_vectors`, [lemma_count, embedding_size], initialize the embeddings of `vocabulary.lemmas`."""
        super().__init__()
        self.settings = settings = config.classifier
        input_size = _WORD_VECTOR_COUNTS[settings.words] * embedding_size
        if settings.words != "none":
            # A learned offset from each training word's pretrained vector. It is zero for an unknown word.
            self.word_offsets = nn.Embedding(
                1 + len(vocabulary.words), embedding_size, padding_idx=UNKNOWN_ID
            )
            nn.init.zeros_(self.word_offsets.weight)
        if uses_paths(settings, vocabulary):
            self._add_path_encoder(vocabulary, embedding_size, lemma_vectors)
            input_size += settings.lstm_size
        if settings.representation:
            input_size += 2 * config.path_model.size
        if settings.hidden_size:
            self.hidden = OneDnnLinear(input_size, settings.hidden_size)
        self.output = OneDnnLinear(settings.hidden_size or input_size, relation_count)

    def forward(self, batch: PairBatch) -> Tensor:
        """Return fp32 logits, [pair_count, relation_count]."""
        return self.output(self.encode_pairs(batch)).float()

    def encode_pairs(self, batch: PairBatch) -> Tensor:
        """Return the input of the output layer, [pair_count, feature_size]."""
        settings, dtype = self.settings, self.output.weight.dtype
        is_training = batch.dropout_mask_indices is not None
        features = [batch.representations.to(dtype)]
        if settings.words != "none":
            word_vectors = batch.word_vectors.to(dtype) + self.word_offsets(batch.word_ids)
            first_vectors, second_vectors = word_vectors.unbind(1)
            features += [first_vectors, second_vectors]
            if settings.words == "multiplied":
                features.append(first_vectors * second_vectors)
        if batch.paths:
            features.append(self._encode_paths(batch.paths, len(batch.word_ids), is_training))
        inputs = torch.cat(features, 1)
        if settings.input_dropout and is_training:
            masks = _build_dropout_masks(inputs.shape[1], settings.input_dropout, inputs.device)
            inputs = inputs * masks[batch.dropout_mask_indices].to(dtype)
        if not settings.hidden_size:
            return inputs
        activation = compute_tanh if settings.activation == "tanh" else torch.relu
        return activation(self.hidden(inputs))

    def _add_path_encoder(
        self, vocabulary: ClassifierVocabulary, embedding_size: int, lemma_vectors: np.ndarray | None
    ) -> None:
        lemma_size = min(_MAX_LEMMA_EMBEDDING_SIZE, embedding_size)
        sizes = lemma_size, _POS_EMBEDDING_SIZE, _LABEL_EMBEDDING_SIZE, _DIRECTION_EMBEDDING_SIZE
        embeddings = [
            nn.Embedding(1 + len(values), size) for values, size in zip(vocabulary.step_components, sizes)
        ]
        if lemma_vectors is not None:
            embeddings[0].weight.data[1:] = torch.tensor(lemma_vectors[:, :lemma_size])
        self.step_embeddings = nn.ModuleList(embeddings)
        self.lstm = nn.LSTM(sum(sizes), self.settings.lstm_size, num_layers=2, batch_first=True)

    def _encode_paths(self, paths: PathBatch, pair_count: int, is_training: bool) -> Tensor:
        """Return the frequency-weighted mean of each pair's final LSTM states, [pair_count, lstm_size]."""
        component_ids = paths.step_ids.unbind(2)
        steps = torch.cat([embedding(ids) for embedding, ids in zip(self.step_embeddings, component_ids)], 2)
        # The LSTM is most of a training step, and takes half the time in bf16.
        with torch.autocast(steps.device.type, torch.bfloat16, is_training and supports_bf16(steps.device)):
            states, _ = self.lstm(steps)
            final_states = states.flatten(0, 1).index_select(0, paths.link_last_steps)
        weighted_states = final_states * paths.link_weights[:, None].to(self.output.weight.dtype)
        means = weighted_states.new_zeros(pair_count, weighted_states.shape[1])
        return means.index_add(0, paths.link_pair_indices, weighted_states)


@cache
def _build_dropout_masks(input_size: int, dropout_rate: float, device: torch.device) -> Tensor:
    """Return [DROPOUT_MASK_COUNT, input_size], scaled so that each entry's expected value is 1."""
    is_retained = np.random.default_rng(0).random((DROPOUT_MASK_COUNT, input_size)) >= dropout_rate
    return torch.tensor(is_retained / (1 - dropout_rate), dtype=torch.float32, device=device)
