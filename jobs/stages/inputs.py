"""Opens a job's input files."""

from collections.abc import Iterator
from itertools import chain

from ...core.storage_path import StoragePath
from ...taxonomy.formats.loader import load_taxonomy
from ...taxonomy.formats.queries import ParsedQueryBlock, iter_query_blocks
from ...taxonomy.taxonomy import Taxonomy
from ..options import RunOptions
from ..progress import ProgressReporter


def load_input_taxonomy(path: StoragePath, options: RunOptions, progress: ProgressReporter) -> Taxonomy:
    """Load the taxonomy at `path`, and log the parser's warnings."""
    loaded_taxonomy = load_taxonomy(path, options.taxonomy_file)
    for warning in loaded_taxonomy.warnings:
        progress.log_warning(warning)
    return loaded_taxonomy.taxonomy


def open_query_blocks(
    path: StoragePath, options: RunOptions, rows_per_block: int, add_ancestors: bool = False
) -> Iterator[ParsedQueryBlock]:
    """Return an iterator over the new concepts at `path`.

    The first block is read immediately, so that an invalid file raises `InputError` before anything is written.
    """
    blocks = iter_query_blocks(path, options.concepts_file, rows_per_block, add_ancestors)
    return chain([next(blocks)], blocks)
