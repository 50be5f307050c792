"""Selects one of a file's languages."""

from collections.abc import Iterable

DEFAULT_LANGUAGE = "en"


def normalize_language_tag(tag: str) -> str:
    """Return `tag` in lower case with hyphens: en_US becomes en-us."""
    return tag.lower().replace("_", "-")


def select_language(tags: Iterable[str], requested: str | None) -> str | None:
    """Return the tag that best matches `requested`: exactly, or else by range, as `en` matches `en-GB`.

    Without a request it is English, else the only tag. The first of equal matches is taken. None if none matches.
    """
    candidates = list(dict.fromkeys(tags))
    language = normalize_language_tag(requested or DEFAULT_LANGUAGE)
    exact_matches = [tag for tag in candidates if normalize_language_tag(tag) == language]
    range_matches = [tag for tag in candidates if normalize_language_tag(tag).startswith(language + "-")]
    only_tag = candidates if len(candidates) == 1 and not requested else []
    return next(iter(exact_matches + range_matches + only_tag), None)
