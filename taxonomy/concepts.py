"""The text of concepts, stored as columns."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import pyarrow as pa

MAX_NAME_LENGTH = 1_000
MAX_DESCRIPTION_LENGTH = 100_000

CONCEPT_SCHEMA = pa.schema(
    {"id": pa.string(), "name": pa.string(), "description": pa.string(), "synonyms": pa.list_(pa.string())}
)


@dataclass(frozen=True)
class Concepts:
    """Parallel columns, with one row for each concept."""

    ids: list[str]
    """The user's own ids, which are unique."""
    names: list[str]
    """Names may repeat."""
    descriptions: list[str]
    """The empty string where a concept has none."""
    synonyms: list[list[str]]

    @classmethod
    def from_names(cls, names: Sequence[str], ids: Sequence[str] | None = None) -> Concepts:
        """Return concepts with no descriptions or synonyms. The default ids count from 1."""
        if ids is None:
            ids = [str(row_index + 1) for row_index in range(len(names))]
        return cls(list(ids), list(names), [""] * len(names), [[] for _ in names])

    @classmethod
    def from_table(cls, table: pa.Table) -> Concepts:
        """Return the concepts in a table that has the columns of `CONCEPT_SCHEMA`."""
        return cls(*(table[column].to_pylist() for column in CONCEPT_SCHEMA.names))

    def to_table(self) -> pa.Table:
        """Return a table with `CONCEPT_SCHEMA`."""
        return pa.table(list(self._get_columns()), schema=CONCEPT_SCHEMA)

    def __len__(self) -> int:
        return len(self.ids)

    def __add__(self, other: Concepts) -> Concepts:
        return Concepts(*(left + right for left, right in zip(self._get_columns(), other._get_columns())))

    def take_rows(self, rows: Iterable[int]) -> Concepts:
        """Return the concepts at the indices `rows`, in that order."""
        row_indices = list(map(int, rows))
        return Concepts(*([column[index] for index in row_indices] for column in self._get_columns()))

    def _get_columns(self) -> tuple[list, ...]:
        return self.ids, self.names, self.descriptions, self.synonyms
