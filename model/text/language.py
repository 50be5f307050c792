"""Identifies the language of a taxonomy, which selects the default encoder and the term extraction."""

from functools import cache
from typing import TYPE_CHECKING

from ...taxonomy.concepts import Concepts

if TYPE_CHECKING:
    from py3langid.langid import LanguageIdentifier

ENGLISH = "en"
_ENGLISH_LABELS = (ENGLISH, "pcm", "la", "zxx")
"""Short or technical English names are often labeled Nigerian Pidgin, Latin (species) or no language (codes)."""
_MAX_ENGLISH_PROBABILITY = 0.01
"""Another language is chosen only below this probability, because the English encoder is the more accurate."""
_SAMPLE_SIZE = 300
_MAX_TEXT_LENGTH = 120


def detect_language(concepts: Concepts) -> str:
    """Return the ISO 639 code of the language of an evenly spaced sample of `concepts`."""
    sample = concepts.take_rows(range(0, len(concepts), max(1, len(concepts) // _SAMPLE_SIZE)))
    texts = (f"{name} {description}" for name, description in zip(sample.names, sample.descriptions))
    ranking = _load_identifier().rank(" ".join(text[:_MAX_TEXT_LENGTH] for text in texts).lower())
    english_probability = sum(probability for label, probability in ranking if label in _ENGLISH_LABELS)
    best_label, _ = ranking[0]
    return best_label if english_probability < _MAX_ENGLISH_PROBABILITY else ENGLISH


@cache
def _load_identifier() -> LanguageIdentifier:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
