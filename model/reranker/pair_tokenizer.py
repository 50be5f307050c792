"""Assembles the cross-encoder's inputs from cached tokens, so that a node is tokenized once and not once per pair."""

from collections.abc import Iterable
from functools import lru_cache
from itertools import chain, groupby

from ..text.encoder import TextEncoder
from ..text.pooling import TokenizedText

_CACHED_SEGMENT_COUNT = 1 << 17
_MAX_SEGMENT_CHARACTERS = 2048
"""Text beyond this length is dropped before tokenization, to bound its cost."""


class PairTokenizer:
    """Tokenizes a query and the segments that describe a node as one input, in the encoder's format for pairs."""

    def __init__(self, encoder: TextEncoder, max_text_tokens: int) -> None:
        """The query and a node's first segment keep `max_text_tokens` tokens. Its other segments keep half."""
        [example] = encoder.tokenize_pairs([("a", "a")])
        sequence_ids = encoder.tokenizer.encode("a", "a").sequence_ids
        self._uses_token_type_ids = example.token_type_ids is not None
        example_tokens = zip(
            sequence_ids, example.token_type_ids or [0] * len(sequence_ids), example.token_ids
        )
        self._template = [
            (sequence_id, type_id, [token_id for _, _, token_id in tokens])
            for (sequence_id, type_id), tokens in groupby(example_tokens, lambda token: token[:2])
        ]
        self._max_pair_tokens = encoder.max_tokens - sequence_ids.count(None)
        self._max_text_tokens = min(max_text_tokens, self._max_pair_tokens // 2)
        self._tokenizer = encoder.tokenizer
        self._tokenize_cached = lru_cache(_CACHED_SEGMENT_COUNT)(self._tokenize_segment)

    def tokenize_pair(self, query_text: str, node_segments: Iterable[str]) -> TokenizedText:
        """Return one input. If it exceeds the encoder's `max_tokens`, the end of the node's segments is removed."""
        text_limit = self._max_text_tokens
        query_ids = self._tokenize_cached(query_text, text_limit)
        segment_ids = (
            self._tokenize_cached(segment, text_limit // 2 if index else text_limit)
            for index, segment in enumerate(node_segments)
        )
        node_ids = list(chain.from_iterable(segment_ids))[: self._max_pair_tokens - len(query_ids)]
        token_ids: list[int] = []
        type_ids: list[int] = []
        for sequence_id, type_id, special_ids in self._template:
            part = special_ids if sequence_id is None else (query_ids, node_ids)[sequence_id]
            token_ids += part
            type_ids += [type_id] * len(part)
        return TokenizedText(token_ids, slice(None), "mean", type_ids if self._uses_token_type_ids else None)

    def _tokenize_segment(self, text: str, max_token_count: int) -> list[int]:
        return self._tokenizer.encode(text[:_MAX_SEGMENT_CHARACTERS], add_special_tokens=False).ids[
            :max_token_count
        ]
