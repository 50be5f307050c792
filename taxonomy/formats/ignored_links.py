"""The warning about an ontology's links that are not part of its hierarchy."""

from collections import Counter

MAX_NAMED_KINDS = 5


def format_ignored_links(count_by_kind: Counter[str]) -> str:
    """Return a warning with the number of links, in total and of the most frequent kinds."""
    kinds = [f"{kind} {count:,}" for kind, count in count_by_kind.most_common(MAX_NAMED_KINDS)]
    if len(count_by_kind) > MAX_NAMED_KINDS:
        kinds.append("...")
    return f"{count_by_kind.total():,} link(s) of other kinds were left out ({', '.join(kinds)})."
