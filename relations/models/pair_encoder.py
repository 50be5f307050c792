"""A language model that encodes both terms in one phrase, fine-tuned to classify their relation."""

import numpy as np
from torch import Tensor

from ...model.text.encoder_source import EncoderSource
from ...model.text.sentences import Sentence
from ...model.text.trainable_encoder import TrainableEncoder
from .dataset import PairPhrases, RelationDataset
from .word_vectors import MAX_TOKENS

_LOGIT_SCALE = 10.0
"""Makes the new head learn faster than the pretrained layers, with which it shares a learning rate."""


class PairEncoder(TrainableEncoder):
    """A `TrainableEncoder` with one output for each relation."""

    def __init__(self, source: EncoderSource, frozen_fraction: float | None, relation_count: int) -> None:
        super().__init__(source, MAX_TOKENS, frozen_fraction)
        self.add_head(relation_count)

    def forward(self, phrases: list[str]) -> Tensor:
        """Return fp32 logits, [pair_count, relation_count], for a batch of `PairPhrases`."""
        tokens = self.encoder.tokenize_sentences([Sentence(phrase) for phrase in phrases])
        return _LOGIT_SCALE * self.apply_head(self.encode_tokens(tokens))


def split_by_token_count(
    source: EncoderSource, inputs: PairPhrases, labels: np.ndarray
) -> list[RelationDataset[list[str]]]:
    """Return one dataset for each phrase length. A batch comes from one dataset, and so needs no padding."""
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(source.get_local_directory(), trust_remote_code=False)
    tokenizer.backend_tokenizer.no_padding()
    encodings = tokenizer.backend_tokenizer.encode_batch_fast(inputs.phrases)
    token_counts = np.array([len(encoding) for encoding in encodings])
    row_groups = (np.flatnonzero(token_counts == token_count) for token_count in np.unique(token_counts))
    return [RelationDataset(PairPhrases(inputs.get_batch(rows, None)), labels[rows]) for rows in row_groups]
