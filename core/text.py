"""Text normalization for comparisons, and quoting for messages."""

import unicodedata

_MAX_MESSAGE_TEXT_LENGTH = 100


def normalize_text(text: str) -> str:
    """Return a key that is equal for texts that differ only in case, whitespace or Unicode normal form."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def normalize_term(text: str) -> str:
    """Return `normalize_text(text)` with underscores as spaces, because word lists join words with them."""
    return normalize_text(text.replace("_", " "))


def format_for_message(text: str) -> str:
    """Return user text quoted and truncated for a message, with control characters escaped."""
    if len(text) > _MAX_MESSAGE_TEXT_LENGTH:
        text = text[: _MAX_MESSAGE_TEXT_LENGTH - 3] + "..."
    return repr(text)
