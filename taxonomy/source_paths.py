"""The source path of a query: the names of its ancestors in the tree that it comes from."""

from collections.abc import Iterable, Iterator

import pyarrow as pa

from ..core.text import normalize_text
from .concepts import Concepts
from .taxonomy import PATH_SEPARATOR

SOURCE_PATH_COLUMN = "source_path"
"""The extra column of a query table that holds the ancestors' names, top first, without the query's own name."""


def list_source_paths(query_table: pa.Table) -> list[list[str]]:
    """Return the names on each query's source path. All are empty if the table has no `SOURCE_PATH_COLUMN`."""
    if SOURCE_PATH_COLUMN not in query_table.column_names:
        return [[] for _ in range(len(query_table))]
    return [
        path.split(PATH_SEPARATOR) if path else [] for path in query_table[SOURCE_PATH_COLUMN].to_pylist()
    ]


def list_source_ancestors(query_table: pa.Table) -> Concepts:
    """Return one concept for each distinct name on the queries' source paths."""
    names = dict.fromkeys(name for path in list_source_paths(query_table) for name in path)
    return Concepts.from_names(list(names))


def list_concepts_to_embed(query_table: pa.Table) -> Concepts:
    """Return the concepts whose sentences are needed to suggest positions: the queries, then their source ancestors."""
    return Concepts.from_table(query_table) + list_source_ancestors(query_table)


class SuppliedParents:
    """The parents that the source paths of a batch name among its own queries.

    Attributes:
        has_source_paths: Whether any query has one.
    """

    def __init__(self, query_tables: Iterable[pa.Table]) -> None:
        self.has_source_paths = False
        self._query_by_path: dict[str, dict[str, str]] = {}
        for table in query_tables:
            for query, path in zip(table.select(["id", "name"]).to_pylist(), _iter_normalized_paths(table)):
                self.has_source_paths |= bool(path)
                own_path = path + PATH_SEPARATOR * bool(path) + normalize_text(query["name"])
                self._query_by_path.setdefault(own_path, query)

    def find_parents(self, query_table: pa.Table) -> pa.Table:
        """Return the `id` and `name` of each query's parent, or nulls if it is not a query."""
        parents = [self._query_by_path.get(path, {}) for path in _iter_normalized_paths(query_table)]
        return pa.Table.from_pylist(parents, pa.schema({"id": pa.string(), "name": pa.string()}))


def _iter_normalized_paths(query_table: pa.Table) -> Iterator[str]:
    return (normalize_text(path or "") for path in query_table[SOURCE_PATH_COLUMN].to_pylist())
