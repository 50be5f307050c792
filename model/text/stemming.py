"""Splits text into words and strips English inflections, for lexical comparisons."""

import re
from functools import lru_cache

import regex

MAX_WORD_COUNT = 60
"""Words beyond this many in one text are ignored."""
_WORD_PATTERN = re.compile(r"[^\W_]+")
_UNSPACED_SCRIPTS = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Line_Break=Complex_Context}"
"""The last class has Thai, Lao, Khmer and Burmese."""
_MULTILINGUAL_WORD_PATTERN = regex.compile(
    rf"[{_UNSPACED_SCRIPTS}]\p{{M}}*|[[\p{{L}}\p{{M}}\p{{N}}]--[{_UNSPACED_SCRIPTS}]]+", regex.VERSION1
)
_SUFFIX_PATTERN = re.compile(r"(?<=\w{3})(?:ies|ing|ed|es|(?<!s)s|e|y)$")
STOP_WORDS = frozenset(
    _WORD_PATTERN.findall("a an the of to or and any as in by be with for that which is are one some various")
)


def split_words(text: str, is_english: bool = True) -> list[str]:
    """Return the first `MAX_WORD_COUNT` runs of letters and digits in `text`.

    In other languages, a word includes its combining marks, and each character of a script without spaces is a word.
    """
    return (_WORD_PATTERN if is_english else _MULTILINGUAL_WORD_PATTERN).findall(text)[:MAX_WORD_COUNT]


# Consecutive calls often repeat: a name is usually its only alternative, and a description its own definition.
@lru_cache(maxsize=8)
def stem_words(text: str, is_english: bool = True) -> list[str]:
    """Return the stem of each word of the lowercase `text`. The list is cached, and must not be modified."""
    return list(map(_stem_word, split_words(text, is_english)))


@lru_cache(maxsize=1 << 16)
def _stem_word(word: str) -> str:
    """Strip an English suffix. In other languages few forms are merged, and character n-grams compensate."""
    return word if word in STOP_WORDS else _SUFFIX_PATTERN.sub("", word)
