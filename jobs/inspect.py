"""`taxograft inspect`: reports how a file was read, the taxonomy's statistics, and its defects."""

import json
from collections import defaultdict
from typing import NamedTuple

from rich.console import Console
from rich.table import Table
from rich.tree import Tree

from ..core.storage_path import PathLike
from ..core.text import format_for_message, normalize_text
from ..taxonomy.formats.loader import LoadedTaxonomy, load_taxonomy_with_orphans
from ..taxonomy.formats.options import ReadOptions
from ..taxonomy.taxonomy import Taxonomy
from .terminal_text import escape_terminal_text

MAX_DEFECTS_SHOWN = 5
MAX_CHILDREN_SHOWN_BY_DEPTH = (6, 3, 2)


class _Defect(NamedTuple):
    json_record: dict[str, object]
    message: str


def inspect_taxonomy(taxonomy: PathLike, options: ReadOptions, as_json: bool) -> None:
    """Print the report on the file `taxonomy`, as text or as one JSON object.

    Raises:
        InputError: After the report, if a parent has no record: no other command accepts such a file.
    """
    loaded = load_taxonomy_with_orphans(taxonomy, options)
    statistics = _compute_statistics(loaded)
    defects_by_kind = {
        "cycles": _list_cycles(loaded),
        "orphans": _list_orphans(loaded),
        "duplicate_siblings": _list_duplicate_siblings(loaded),
        "redundant_edges": _list_redundant_edges(loaded),
    }
    if as_json:
        report = {
            "format": loaded.records.format_description,
            **statistics,
            **{kind: [defect.json_record for defect in defects] for kind, defects in defects_by_kind.items()},
            "warnings": loaded.warnings,
        }
        print(json.dumps(report, indent=2))
    else:
        _print_report(loaded, statistics, defects_by_kind)
    loaded.raise_if_orphans()


def _compute_statistics(loaded: LoadedTaxonomy) -> dict[str, int]:
    concepts, graph = loaded.taxonomy.concepts, loaded.taxonomy.graph
    return {
        "concepts": graph.concept_count,
        "edges": int((graph.edge_parents != graph.root).sum()) + len(loaded.redundant_edges),
        "positions": len(graph.ancestors.values) + graph.node_count,
        "depth": len(graph.levels) - 1,
        "top_level": len(graph.children[graph.root]),
        "leaves": int((graph.children.lengths == 0).sum()),
        "with_several_parents": int((graph.parents.lengths > 1).sum()),
        "with_descriptions": sum(map(bool, concepts.descriptions)),
        "with_synonyms": sum(map(bool, concepts.synonyms)),
    }


def _list_cycles(loaded: LoadedTaxonomy) -> list[_Defect]:
    ids = loaded.taxonomy.concepts.ids
    return [
        _Defect(
            {
                "members": [ids[node] for node in cycle.members],
                "set_aside": {"parent_id": ids[cycle.parent], "child_id": ids[cycle.child]},
            },
            loaded.format_cycle(cycle),
        )
        for cycle in loaded.cycles
    ]


def _list_orphans(loaded: LoadedTaxonomy) -> list[_Defect]:
    records = loaded.records
    defects = []
    for index in loaded.orphan_indices:
        parent_id, source_position = records.parents[index], records.format_source_position(index)
        json_record: dict[str, object] = {
            "id": records.ids[index],
            "parent": parent_id,
            "where": source_position,
        }
        defects.append(
            _Defect(json_record, f"{source_position}: the parent {format_for_message(parent_id)} has no row")
        )
    return defects


def _list_duplicate_siblings(loaded: LoadedTaxonomy) -> list[_Defect]:
    concepts, graph = loaded.taxonomy.concepts, loaded.taxonomy.graph
    names = list(map(normalize_text, concepts.names))
    siblings_by_name = defaultdict(list)
    for parent, child in zip(graph.edge_parents.tolist(), graph.edge_children.tolist()):
        siblings_by_name[parent, names[child]].append(child)
    defects = []
    for (parent, _), nodes in siblings_by_name.items():
        if len(nodes) < 2:
            continue
        is_top_level = parent == graph.root
        json_record: dict[str, object] = {
            "parent_id": None if is_top_level else concepts.ids[parent],
            "name": concepts.names[nodes[0]],
            "ids": [concepts.ids[node] for node in nodes],
        }
        labels = ", ".join(map(loaded.format_node, nodes[:MAX_DEFECTS_SHOWN]))
        position = "at the top level" if is_top_level else f"under {loaded.format_node(parent)}"
        defects.append(_Defect(json_record, f"{labels} {position}"))
    return defects


def _list_redundant_edges(loaded: LoadedTaxonomy) -> list[_Defect]:
    ids = loaded.taxonomy.concepts.ids
    return [
        _Defect(
            {"parent_id": ids[parent], "child_id": ids[child]},
            f"{loaded.format_node(child)} under {loaded.format_node(parent)}",
        )
        for parent, child in loaded.redundant_edges
    ]


def _print_report(
    loaded: LoadedTaxonomy, statistics: dict[str, int], defects_by_kind: dict[str, list[_Defect]]
) -> None:
    console = Console()
    console.print(escape_terminal_text(f"Read as: {loaded.records.format_description}"))
    for warning in loaded.records.warnings:
        console.print(escape_terminal_text(warning, "yellow"))
    table = Table.grid(padding=(0, 2))
    table.add_column()
    table.add_column(justify="right")
    for name, value in statistics.items():
        table.add_row(_format_title(name), f"{value:,}")
    tree = Tree("Top level")
    _add_subtrees(tree, loaded.taxonomy, loaded.taxonomy.graph.root, depth=0)
    for renderable in ("", table, "", tree, ""):
        console.print(renderable)
    for kind, defects in defects_by_kind.items():
        if not defects:
            console.print(f"{_format_title(kind)}: none")
            continue
        console.print(escape_terminal_text(f"{_format_title(kind)}: {len(defects):,}", "yellow"))
        for defect in defects[:MAX_DEFECTS_SHOWN]:
            console.print(escape_terminal_text(f"  {defect.message}"))
        if (omitted_count := len(defects) - MAX_DEFECTS_SHOWN) > 0:
            console.print(escape_terminal_text(f"  and {omitted_count:,} more; --json lists all", "dim"))


def _format_title(key: str) -> str:
    return key.replace("_", " ").capitalize()


def _add_subtrees(tree: Tree, taxonomy: Taxonomy, node: int, depth: int) -> None:
    children, max_count = taxonomy.graph.children[node], MAX_CHILDREN_SHOWN_BY_DEPTH[depth]
    for child in children[:max_count]:
        subtree = tree.add(escape_terminal_text(taxonomy.concepts.names[child]))
        if depth + 1 < len(MAX_CHILDREN_SHOWN_BY_DEPTH):
            _add_subtrees(subtree, taxonomy, child, depth + 1)
    if len(children) > max_count:
        tree.add(escape_terminal_text(f"and {len(children) - max_count:,} more", "dim"))
