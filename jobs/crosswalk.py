"""`taxograft crosswalk`: exports reviewed matches as a table or as SKOS."""

from rich.console import Console

from ..core.errors import InputError
from ..core.storage_path import PathLike, StoragePath
from ..taxonomy.formats.csv_export import write_csv
from ..taxonomy.formats.table_input import TableInput, resolve_table_input
from ..taxonomy.mapping.crosswalk import (
    RDF_FORMAT_BY_SUFFIX,
    build_crosswalk_table,
    build_skos_graph,
    select_mappings,
)
from ..taxonomy.mapping.reviewed_matches import read_reviewed_matches
from .terminal_text import escape_terminal_text


def crosswalk(
    decisions: TableInput, out: PathLike, *, source_base: str | None = None, target_base: str | None = None
) -> None:
    """Write the accepted matches in `decisions` to the new file `out`.

    Args:
        decisions: A filled-in `matches.csv`, or the review page's export.
        out: Its suffix selects CSV or a syntax of RDF.
        source_base: In RDF, the prefix of each item id that is not an IRI. The default is `urn:source:`.
        target_base: The same for concept ids. The default is `urn:target:`.
    """
    output_path = StoragePath.from_uri(out)
    suffixes = [".csv", *RDF_FORMAT_BY_SUFFIX]
    if output_path.suffix not in suffixes:
        raise InputError(f"--out must end with one of {', '.join(suffixes)}, and {output_path} does not.")
    if output_path.exists():
        raise InputError(f"{output_path} exists. Remove it, or give --out a new name.")
    decisions_path = resolve_table_input(decisions, "decisions")
    mappings = select_mappings(read_reviewed_matches(decisions_path))
    if not mappings:
        raise InputError(f"{decisions_path} has only rejections, so nothing was written.")
    try:
        if output_path.suffix == ".csv":
            write_csv([build_crosswalk_table(mappings)], output_path)
        else:
            graph = build_skos_graph(mappings, source_base or "urn:source:", target_base or "urn:target:")
            rdf_format = RDF_FORMAT_BY_SUFFIX[output_path.suffix]
            output_path.write_bytes(graph.serialize(format=rdf_format, encoding="utf-8"))
    except OSError as error:
        raise InputError(f"Cannot write to {output_path}: {error}") from None
    mapped_count = sum(bool(match.concept_id) for match in mappings)
    Console(soft_wrap=True, highlight=False).print(
        escape_terminal_text(
            f"Mappings: {mapped_count:,}. Items with no match: {len(mappings) - mapped_count:,}. Result: {output_path}"
        )
    )
