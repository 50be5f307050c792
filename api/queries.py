"""Converts the concepts or items that a `Model` method receives to a table of queries."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace

import pyarrow as pa
import pyarrow.parquet as pq

from ..core.errors import InputError
from ..taxonomy.concepts import Concepts
from ..taxonomy.formats.options import ReadOptions
from ..taxonomy.formats.queries import iter_query_blocks
from ..taxonomy.formats.records import get_text_error
from ..taxonomy.formats.table_input import RayDataset, Table, list_elements, resolve_table_input

_CALLER_STACK_LEVEL = 4


@dataclass(frozen=True)
class Concept:
    """A new concept to suggest positions for, or an item to match."""

    name: str
    description: str = ""
    synonyms: Sequence[str] = ()


def read_query_list(elements: object, argument_name: str) -> pa.Table:
    """Return names and `Concept` objects in `CONCEPT_SCHEMA`, with their one-based indices as ids."""
    concepts = [
        _validate_concept(element, number)
        for number, element in enumerate(list_elements(elements, argument_name), 1)
    ]
    return replace(
        Concepts.from_names([concept.name for concept in concepts]),
        descriptions=[concept.description for concept in concepts],
        synonyms=[list(concept.synonyms) for concept in concepts],
    ).to_table()


def read_query_table(
    table: Table, argument_name: str, options: ReadOptions, add_ancestors: bool = False
) -> pa.Table:
    """Return the rows of `table` as `iter_query_blocks` reads them. An invalid row raises `InputError`."""
    if isinstance(table, RayDataset):
        raise InputError(
            f"{argument_name} is a Ray Dataset, which a Model would have to hold in memory. "
            "Pass it to taxograft.suggest or taxograft.match."
        )
    file = resolve_table_input(table, argument_name)
    blocks = list(iter_query_blocks(file, options, add_ancestors=add_ancestors))
    for block in blocks:
        for reject in block.rejects.to_pylist():
            raise InputError(f"{file}, row {reject['line']} has {reject['reason']}.")
        for message in block.warnings:
            warnings.warn(message, stacklevel=_CALLER_STACK_LEVEL)
    queries = pa.concat_tables(block.table for block in blocks)
    if len(queries) < pq.read_metadata(file.open_reader()).num_rows:
        raise InputError(f"{file} has a row that is empty or repeats the column names. Remove it.")
    return queries


def _validate_concept(element: object, number: int) -> Concept:
    """Return `element` as a `Concept` without surrounding whitespace."""
    concept = Concept(element) if isinstance(element, str) else element
    if not isinstance(concept, Concept):
        raise InputError(f"Concept {number} must be a name or a Concept, and not {element!r}.")
    if isinstance(concept.synonyms, str):
        raise InputError(f"Concept {number} has one string as its synonyms. Pass a list.")
    if not all(isinstance(text, str) for text in (concept.name, concept.description, *concept.synonyms)):
        raise InputError(f"Concept {number} has a value that is not a string: {concept!r}.")
    concept = replace(concept, name=concept.name.strip(), description=concept.description.strip())
    if error := get_text_error(concept.name, concept.description):
        raise InputError(f"Concept {number} has {error}.")
    return concept
