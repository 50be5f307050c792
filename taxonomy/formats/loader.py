"""Loads a taxonomy from a file in any supported format."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from ...core.errors import InputError
from ...core.storage_path import PathLike, StoragePath
from ...core.text import format_for_message
from ..cycles import Cycle, find_cycles
from ..graph import Graph
from ..taxonomy import Taxonomy
from .bad_rows import build_bad_rows_error, find_record_errors, format_orphan, remove_bad_rows
from .documents.document import DOCUMENT_SUFFIXES
from .documents.parser import parse_document
from .obo import parse_obo
from .options import ReadOptions
from .records import TaxonomyRecords
from .sources.delimited import DelimitedSource
from .sources.factory import open_row_source, require_existing_path
from .sources.outline import detect_outline
from .sources.path_list import detect_path_list
from .tabular.parser import parse_table
from .terms import TERMS_SUFFIXES, parse_terms
from .text_file import TextFile, get_format_suffix
from .wordnet import parse_wordnet

MAX_REPORTED_CYCLES = 5

type Parser = Callable[[StoragePath, ReadOptions], TaxonomyRecords]


def _parse_rdf_file(syntax: str, source: StoragePath, options: ReadOptions) -> TaxonomyRecords:
    from .rdf.parser import parse_rdf  # Importing rdflib is slow.

    return parse_rdf(TextFile(source, options), syntax)


def _parse_row_file(source: StoragePath, options: ReadOptions) -> TaxonomyRecords:
    row_source = open_row_source(source, options)
    if isinstance(row_source, DelimitedSource):
        row_source = detect_path_list(row_source) or detect_outline(row_source) or row_source
    return parse_table(row_source, options)


# A file with any other suffix is read as rows.
PARSERS: dict[str, Parser] = {
    **dict.fromkeys(DOCUMENT_SUFFIXES, lambda source, options: parse_document(TextFile(source, options))),
    **dict.fromkeys(TERMS_SUFFIXES, parse_terms),
    **dict.fromkeys((".ttl", ".n3"), partial(_parse_rdf_file, "turtle")),
    **dict.fromkeys((".rdf", ".xml", ".owl", ".rdfs", ".skos"), partial(_parse_rdf_file, "xml")),
    ".nt": partial(_parse_rdf_file, "nt"),
    ".jsonld": partial(_parse_rdf_file, "json-ld"),
    ".obo": lambda source, options: parse_obo(TextFile(source, options)),
}


@dataclass(frozen=True)
class LoadedTaxonomy:
    """A taxonomy, the records that it was built from, and the edges that were removed from it."""

    taxonomy: Taxonomy
    records: TaxonomyRecords
    cycles: list[Cycle]
    redundant_edges: list[tuple[int, int]]
    """The (parent, child) edges that a longer path implies."""
    orphan_indices: list[int]
    """The indices of the records whose parent is not in the file."""

    @property
    def warnings(self) -> list[str]:
        """The parser's warnings, followed by those about removed edges."""
        warnings = [*self.records.warnings, *map(self.format_cycle, self.cycles[:MAX_REPORTED_CYCLES])]
        if (unreported_count := len(self.cycles) - MAX_REPORTED_CYCLES) > 0:
            warnings.append(f"{unreported_count:,} more cycles were broken; inspect lists them.")
        if self.redundant_edges:
            warnings.append(f"{len(self.redundant_edges):,} edge(s) that a longer path implies are ignored.")
        return warnings

    def format_node(self, node: int) -> str:
        """Return the name and id of `node` for a message, or its path if the file has no ids."""
        concept_id = format_for_message(self.taxonomy.concepts.ids[node])
        if not self.records.has_ids:
            return concept_id
        return f"{format_for_message(self.taxonomy.concepts.names[node])} ({concept_id[1:-1]})"

    def format_cycle(self, cycle: Cycle) -> str:
        """Return a message that names the members of `cycle` and the edge that breaks it."""
        members = list(map(self.format_node, cycle.members))
        if cycle.length > len(members):
            members.append("...")
        return (
            f"Cycle of {cycle.length:,}: {' > '.join(members)}. The edge that puts "
            f"{self.format_node(cycle.child)} under {self.format_node(cycle.parent)} is ignored."
        )

    def raise_if_orphans(self) -> None:
        """Raise `InputError` if any record names a parent that is not in the file."""
        if self.orphan_indices:
            raise build_bad_rows_error([format_orphan(self.records, index) for index in self.orphan_indices])


def load_taxonomy(source: PathLike | StoragePath, options: ReadOptions = ReadOptions()) -> LoadedTaxonomy:
    """Return the taxonomy in `source`, without cycles and redundant edges."""
    loaded = load_taxonomy_with_orphans(source, options)
    loaded.raise_if_orphans()
    return loaded


def load_taxonomy_with_orphans(source: PathLike | StoragePath, options: ReadOptions) -> LoadedTaxonomy:
    """Return the taxonomy in `source`, with each concept whose parent is missing at the top level."""
    path = require_existing_path(source)
    if path.is_directory():
        records = parse_wordnet(path)
    else:
        records = PARSERS.get(get_format_suffix(path), _parse_row_file)(path, options)
    if options.skip_bad_rows:
        records = remove_bad_rows(records)
    elif messages := [*records.row_errors, *find_record_errors(records).values()]:
        raise build_bad_rows_error(messages)
    if not records.ids:
        raise InputError(f"{path} contains no concepts. Check that it is the right file.")
    concepts, node_by_id = records.build_concepts()
    edge_parents, edge_children, orphan_indices = records.build_edges(node_by_id)
    try:
        graph, cycles = _build_acyclic_graph(concepts.ids, edge_parents, edge_children)
        is_redundant = graph.compute_redundant_edge_mask()
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    redundant_edges = list(
        zip(graph.edge_parents[is_redundant].tolist(), graph.edge_children[is_redundant].tolist())
    )
    taxonomy = Taxonomy(concepts, graph.compute_transitive_reduction())
    return LoadedTaxonomy(taxonomy, records, cycles, redundant_edges, orphan_indices)


def _build_acyclic_graph(
    ids: list[str], edge_parents: np.ndarray, edge_children: np.ndarray
) -> tuple[Graph, list[Cycle]]:
    """Return the graph without one edge of each cycle, and the cycles."""
    concept_count = len(ids)
    try:
        return Graph(concept_count, edge_parents, edge_children), []
    except ValueError:
        cycles = find_cycles(ids, edge_parents, edge_children)
    removed_keys = [cycle.parent * concept_count + cycle.child for cycle in cycles]
    is_retained = ~np.isin(edge_parents * concept_count + edge_children, removed_keys)
    return Graph(concept_count, edge_parents[is_retained], edge_children[is_retained]), cycles
