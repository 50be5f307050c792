"""Detects text that an encoder's tokenizer cannot represent, and whose embedding would be noise."""

from functools import cached_property
from typing import TYPE_CHECKING

from ...core.errors import InputError
from ...taxonomy.concepts import Concepts
from ..config import MULTILINGUAL_ENCODER
from .encoder_source import EncoderSource

if TYPE_CHECKING:
    from tokenizers import Encoding
    from transformers import PreTrainedTokenizerFast

MULTILINGUAL_ENCODER_HINT = f"Train with a multilingual one, such as --encoder {MULTILINGUAL_ENCODER}."
_SAMPLE_SIZE = 2000
_MAX_UNSUPPORTED_FRACTION = 0.2
_MAX_CHECKED_CHARACTERS = 300
_NON_LATIN_ALPHABET_CODE_POINTS = range(0x0370, 0x2000)
_MIN_SINGLE_LETTER_TOKENS = 4
_MAX_POORLY_TOKENIZED_FRACTION = 0.7


class TokenCoverageChecker:
    """Checks concepts against the tokenizer of `source`, which it loads only for non-ASCII text."""

    def __init__(self, source: EncoderSource) -> None:
        self.source = source

    @cached_property
    def _tokenizer(self) -> PreTrainedTokenizerFast:
        from transformers import AutoTokenizer

        return AutoTokenizer.from_pretrained(self.source.get_local_directory(), trust_remote_code=False)

    def validate_coverage(self, concepts: Concepts, file_label: str) -> None:
        """Raise `InputError` if more than a fifth of an evenly spaced sample of `concepts` is unsupported."""
        sample = concepts.take_rows(range(0, len(concepts), max(1, len(concepts) // _SAMPLE_SIZE)))
        unsupported_rows = self.find_unsupported_concepts(sample)
        if len(unsupported_rows) > _MAX_UNSUPPORTED_FRACTION * len(sample):
            raise InputError(
                f"{file_label}: the encoder {self.source.name} cannot read "
                f"{len(unsupported_rows) / len(sample):.0%} of the concepts, "
                f"such as {sample.names[unsupported_rows[0]]!r}. {MULTILINGUAL_ENCODER_HINT}"
            )

    def find_unsupported_concepts(self, concepts: Concepts) -> list[int]:
        """Return the rows whose text becomes mostly unknown tokens, or single letters of a non-Latin alphabet."""
        texts = (f"{name} {description}" for name, description in zip(concepts.names, concepts.descriptions))
        non_ascii_texts = {
            row_index: text[:_MAX_CHECKED_CHARACTERS]
            for row_index, text in enumerate(texts)
            if not text.isascii()
        }
        if not non_ascii_texts:
            return []
        encodings = self._tokenizer(list(non_ascii_texts.values()), add_special_tokens=False).encodings
        return [
            row_index
            for (row_index, text), encoding in zip(non_ascii_texts.items(), encodings)
            if _is_unsupported(text, encoding, self._tokenizer.unk_token_id)
        ]


def _is_unsupported(text: str, encoding: Encoding, unknown_token_id: int | None) -> bool:
    character_count = sum(not character.isspace() for character in text)
    token_id_by_span = dict(zip(encoding.offsets, encoding.ids))
    known_spans = [span for span, token_id in token_id_by_span.items() if token_id != unknown_token_id]
    covered_count = sum(len(text[start:end].strip()) for start, end in known_spans)
    if covered_count < character_count / 2:
        return True
    single_letter_count = sum(
        end - start == 1 and ord(text[start]) in _NON_LATIN_ALPHABET_CODE_POINTS for start, end in known_spans
    )
    poorly_tokenized_count = single_letter_count + character_count - covered_count
    return (
        single_letter_count >= _MIN_SINGLE_LETTER_TOKENS
        and poorly_tokenized_count > _MAX_POORLY_TOKENIZED_FRACTION * character_count
    )
