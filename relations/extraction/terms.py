"""Reads `--terms` files: the multi-word terms that the parser treats as single tokens."""

from ...core.errors import InputError
from ...core.storage_path import PathLike
from ...taxonomy.concepts import Concepts
from ...taxonomy.formats.loader import load_taxonomy
from ...taxonomy.formats.options import ReadOptions
from ...taxonomy.formats.queries import iter_query_blocks

_ROWS_PER_BLOCK = 10_000


def read_terms(file: PathLike) -> list[str]:
    """Return the names and synonyms in a taxonomy, or in a list or table of concepts."""
    try:
        concept_blocks = [load_taxonomy(file).taxonomy.concepts]
    except InputError:
        query_blocks = iter_query_blocks(file, ReadOptions(), _ROWS_PER_BLOCK)
        concept_blocks = [Concepts.from_table(block.table) for block in query_blocks]
    return [
        term
        for concepts in concept_blocks
        for terms in (concepts.names, *concepts.synonyms)
        for term in terms
    ]
