"""A file's own cells, triples or JSON values, by which `apply` verifies that it changed nothing else."""

from typing import Literal, NamedTuple

type ValueRole = Literal["content", "hierarchy", "synonyms"]


class FileValue(NamedTuple):
    """One value that a file stores. Two files are compared as multisets of these."""

    concept_id: str
    """The concept that the value describes, or "" if there is none. A link belongs to its child."""
    field: str
    """A column, key path or predicate. It does not change when other records are inserted."""
    value: str
    """The stored form, with its type where the format has types."""
    role: ValueRole = "content"
    """A move may change "hierarchy" values, and a merge "synonyms" values. "content" never changes."""
