"""The conventions of exported cells: HTML entities, the ids of data frames, and what a column's content shows."""

import html
import re
from html.entities import html5

from ..text_file import NO_BREAK_SPACE

HTML_ENTITY = re.compile(r"&(?:#\d{1,7}|#[xX][\da-fA-F]{1,6}|[A-Za-z]\w{1,30});")
NOT_A_NAME = re.compile(r"[\W\d_]*|\w+://\S*|\S*\d\S*|[A-Z]{1,5}|(?i:true|false|yes|no)")


def decode_entities(texts: list[str]) -> list[str]:
    """Return `texts` with plain spaces, and with HTML entities such as "&amp;" decoded. "R&D" stays as it is."""

    def decode_entity(match: re.Match[str]) -> str:
        entity = match[0]
        return html.unescape(entity) if entity[1] == "#" else html5.get(entity[1:], entity)

    return replace_no_break_spaces(
        [HTML_ENTITY.sub(decode_entity, text) if "&" in text else text for text in texts]
    )


def replace_no_break_spaces(texts: list[str]) -> list[str]:
    """Return `texts` with a plain space for each no-break space, which text from web pages often has."""
    return [text.replace(NO_BREAK_SPACE, " ") for text in texts]


def strip_decimal_zeros(ids: list[str]) -> list[str]:
    """Remove a data frame's ".0" from `ids`, unless they could be section numbers such as 1.0 and 1.1."""
    if not all(re.fullmatch(r"\d+(?:\.0)?|", concept_id) for concept_id in ids):
        return ids
    stripped_ids = [concept_id.removesuffix(".0") for concept_id in ids]
    return stripped_ids if len(set(stripped_ids)) == len(set(ids)) else ids


def could_be_names(cells: list[str]) -> bool:
    """Return whether most of `cells` are distinct words, and not numbers, codes, URLs or flags."""
    return 2 * len({cell for cell in cells if not NOT_A_NAME.fullmatch(cell)}) > len(cells)


def is_majority(conditions: list[bool]) -> bool:
    """Return whether more than half of `conditions` are true."""
    return 2 * sum(conditions) > len(conditions)
