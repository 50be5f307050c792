"""Resolves a column of paths, or one column per level."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest

from ....core.text import format_for_message, normalize_text
from ...graph import MAX_DEPTH
from ...patch import ROOT_ID
from ...taxonomy import PATH_SEPARATOR
from ..sources.base import pad_cells
from .table import ImpliedConcept, TaxonomyTable


@dataclass(slots=True, eq=False)
class _TrieNode:
    """A concept on a path."""

    name: str
    parent: _TrieNode | None
    first_row_index: int
    row_index: int | None = None
    """None if it occurs only as an ancestor."""
    id: str = ""

    @property
    def parent_id(self) -> str:
        return self.parent.id if self.parent else ROOT_ID


class _PathTrie:
    """The concepts on all paths, parents first. Names match regardless of case and spacing."""

    def __init__(self) -> None:
        self.nodes: list[_TrieNode] = []
        self.other_spellings: dict[str, _TrieNode] = {}
        # The lookup by exact name saves normalizing every name of every path.
        self._by_exact_name: dict[tuple[_TrieNode | None, str], _TrieNode] = {}
        self._by_normalized_name: dict[tuple[_TrieNode | None, str], _TrieNode] = {}

    def add_node(self, parent: _TrieNode | None, name: str, row_index: int) -> _TrieNode:
        node = _TrieNode(name, parent, row_index)
        self._by_exact_name[parent, name] = self._by_normalized_name[parent, normalize_text(name)] = node
        self.nodes.append(node)
        return node

    def get_or_add_node(self, parent: _TrieNode | None, name: str, row_index: int) -> _TrieNode:
        if node := self._by_exact_name.get((parent, name)):
            return node
        if node := self._by_normalized_name.get((parent, normalize_text(name))):
            self.other_spellings[name] = node
            return node
        return self.add_node(parent, name, row_index)

    def list_warnings(self) -> list[str]:
        """Return warnings of names that were merged, and of siblings that differ only by a final period."""
        warnings = []
        if merged := [(name, node.name) for name, node in self.other_spellings.items() if name != node.name]:
            warnings.append(
                f"{len(merged):,} name(s) in paths are merged with another spelling, such as "
                f"{' with '.join(map(format_for_message, merged[0]))}."
            )
        for node in self.nodes:
            if node.name.endswith(".") and (node.parent, node.name[:-1]) in self._by_exact_name:
                names = " and ".join(map(format_for_message, (node.name, node.name[:-1])))
                return [*warnings, f"{names} are read as two concepts. If they are one, spell them alike."]
        return warnings


def resolve_path_columns(table: TaxonomyTable) -> None:
    """Fill in the ids, names, parents and implied concepts of `table`."""
    trie = _PathTrie()
    if table.mapping.is_product_export:
        _remove_uncategorized_products(table)
    row_paths = _reject_invalid_paths(table, _read_paths(table))
    row_nodes = [_insert_path(trie, table, row, path) for row, path in enumerate(row_paths)]
    paths: dict[_TrieNode, str] = {}
    for node in trie.nodes:
        paths[node] = paths[node.parent] + PATH_SEPARATOR + node.name if node.parent else node.name
        node.id = node.id or (node.row_index is not None and table.ids[node.row_index]) or paths[node]
    table.ids = [node.id for node in row_nodes]
    table.names = [node.name for node in row_nodes]
    table.parents = [(node.parent_id,) for node in row_nodes]
    table.implied_concepts = {
        node.id: ImpliedConcept(node.name, node.parent_id, node.first_row_index)
        for node in trie.nodes
        if node.row_index is None
    }
    if table.implied_concepts and table.mapping.id is not None:
        table.warnings.append(
            f"{len(table.implied_concepts):,} concept(s) occur only as ancestors, such as "
            f"{format_for_message(next(iter(table.implied_concepts)))}. Their paths serve as ids."
        )
    table.warnings += trie.list_warnings()
    first_node = row_nodes[0]
    may_have_title = table.header.row_number is None and not table.header.titles and table.mapping.id is None
    if may_have_title and not first_node.parent and not any(node.parent is first_node for node in trie.nodes):
        table.warnings.append(
            f"{format_for_message(first_node.name)} is read as a concept. If it is a title, put '# ' before it."
        )
    _raise_if_unknown_level(table)


def _insert_path(trie: _PathTrie, table: TaxonomyTable, row: int, path: list[str]) -> _TrieNode:
    """Add the concepts on `path`, and return the one that `row` describes."""
    node = None
    for level, name in enumerate(path):
        node = trie.get_or_add_node(node, name, row)
        if table.mapping.level_ids:
            _assign_level_id(table, node, row, table.mapping.level_ids[level])
    assert node is not None
    if node.row_index is not None and (table.ids[node.row_index] != table.ids[row] or node.name != path[-1]):
        trie.other_spellings.pop(path[-1], None)
        node = trie.add_node(node.parent, path[-1], row)  # a sibling with the same normalized name
    if node.row_index is None:
        if node.name != path[-1]:
            trie.other_spellings[node.name] = node
        node.row_index, node.name = row, path[-1]
    return node


def resolve_level_id_columns(table: TaxonomyTable) -> None:
    """Fill in the ids and parents of a table whose level columns contain ids instead of names."""
    id_paths = _reject_invalid_paths(table, _read_level_cells(table, table.mapping.level_ids))
    table.ids = [path[-1] for path in id_paths]
    table.parents = [(path[-2] if path[1:] else ROOT_ID,) for path in id_paths]


def _remove_uncategorized_products(table: TaxonomyTable) -> None:
    rows = {row for row, cell in enumerate(table.get_column(table.mapping.path)) if not cell}
    table.warnings.append(
        f"{table.row_source.source} lists products, so the concepts are the categories in its column "
        f"{format_for_message(table.header.get_column_name(table.mapping.path))}. {len(rows):,} row(s) have none."
    )
    table.remove_rows(rows)


def _read_paths(table: TaxonomyTable) -> list[list[str]]:
    if table.mapping.path is not None:
        return table.path_syntax.split_paths(table.get_column(table.mapping.path), table.names)
    return _read_level_cells(table, table.mapping.levels, table.names)


def _read_level_cells(table: TaxonomyTable, columns: list[int], names: Sequence[str] = ()) -> list[list[str]]:
    """Return each row's cells in the level `columns`, followed by its entry in `names` if that is another."""
    paths: list[list[str]] = []
    for cells, name in zip_longest(table.rows, names):
        path = [cells[column] for column in columns]
        while path and not path[-1]:
            path.pop()
        # As in an outline, leading empty cells repeat the previous row.
        indent = next((level for level, cell in enumerate(path) if cell), 0)
        path[:indent] = pad_cells(paths[-1] if paths else [], indent)[:indent]
        if name and normalize_text(name) != normalize_text("".join(path[-1:])):
            path.append(name)
        paths.append(path)
    return paths


def _reject_invalid_paths(table: TaxonomyTable, paths: list[list[str]]) -> list[list[str]]:
    """Remove the rows whose path is empty or has a gap from `table`, and return the other paths."""
    cause_by_row = {}
    for row, path in enumerate(paths):
        if len(path) > MAX_DEPTH:
            raise table.build_error(
                row, f"the path is more than {MAX_DEPTH} levels deep, which is the limit."
            )
        if not path:
            cause_by_row[row] = "this row has no path. Fill it in, or remove the row."
        elif not all(path):
            cause_by_row[row] = f"level {path.index('') + 1} is empty above a filled one. Fill it in."
    table.reject_rows(cause_by_row)
    return [path for row, path in enumerate(paths) if row not in cause_by_row]


def _raise_if_unknown_level(table: TaxonomyTable) -> None:
    """Raise if rows with the same levels differ in the next column, which may then be another level."""
    mapping = table.mapping
    if (
        not mapping.levels
        or mapping.path is not None
        or mapping.has_ids
        or table.header.options.level_columns
    ):
        return
    column = mapping.levels[-1] + 1
    if column >= len(table.header.names) or column in (mapping.name, mapping.description, mapping.synonyms):
        return
    first_cell_by_id: dict[str, str] = {}
    for row, (concept_id, cell) in enumerate(zip(table.ids, table.get_column(column))):
        if cell and first_cell_by_id.setdefault(concept_id, cell) != cell:
            raise table.build_error(
                row,
                f"cannot tell whether {format_for_message(table.header.names[column])} is a further level. "
                "Name all the levels with --level-columns.",
            )


def _assign_level_id(table: TaxonomyTable, node: _TrieNode, row: int, column: int) -> None:
    cell = table.rows[row][column]
    node.id = node.id or cell
    if not node.id or cell not in ("", node.id):
        cause = (
            f"the id {format_for_message(cell)} here, but {format_for_message(node.id)} above"
            if node.id
            else "no id"
        )
        raise table.build_error(row, f"{format_for_message(node.name)} has {cause}. Give it one id.")
