"""Loads a file of new concepts as a taxonomy, if its format is a tree and not a table of rows."""

from ...core.errors import InputError
from ...core.storage_path import StoragePath
from .documents.document import DOCUMENT_SUFFIXES
from .documents.parser import has_child_lists, has_nested_records
from .loader import PARSERS, LoadedTaxonomy, load_taxonomy_with_orphans
from .options import ReadOptions
from .sources.delimited import DelimitedSource
from .sources.json_records import JsonRecordSource
from .sources.outline import detect_outline
from .sources.path_list import detect_path_list
from .tabular.header import Header
from .text_file import get_format_suffix


def is_tree_format(source: StoragePath) -> bool:
    """Return whether `source` can only be a taxonomy: RDF, OBO, a `.terms` pair, or WordNet's directory."""
    if source.is_directory():
        return (source / "data.noun").exists() or (source / "data.verb").exists()
    suffix = get_format_suffix(source)
    return suffix in PARSERS and suffix not in DOCUMENT_SUFFIXES


def detect_source_tree(header: Header, options: ReadOptions) -> LoadedTaxonomy | None:
    """Return the taxonomy in a nested document, an outline or a table without a header, or None for plain rows."""
    row_source = header.row_source
    try:
        if not _may_be_tree(header):
            return None
        loaded = load_taxonomy_with_orphans(row_source.source, options)
    except InputError:
        if isinstance(row_source, JsonRecordSource) and has_child_lists(row_source.document):
            raise  # Reading its top level as rows would omit the children.
        return None  # Lines that only resemble a tree, such as titles that start with a number.
    graph = loaded.taxonomy.graph
    return loaded if (graph.edge_parents != graph.root).any() else None


def _may_be_tree(header: Header) -> bool:
    row_source = header.row_source
    if isinstance(row_source, JsonRecordSource) and has_nested_records(row_source.document):
        return True
    if header.row_number is not None or header.options.name_column:
        return False
    if isinstance(row_source, DelimitedSource) and (
        detect_path_list(row_source) or detect_outline(row_source)
    ):
        return True
    return any(len(cells) > 1 for _, cells in row_source.read_head_rows())
