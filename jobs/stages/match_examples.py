"""Reads `--examples`, and resolves their concepts in the taxonomy."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from ...core.errors import InputError
from ...core.text import format_for_message
from ...model.matching.examples import MAX_TRAINING_EXAMPLES, Examples
from ...model.matching.items import Items
from ...taxonomy.concepts import Concepts
from ...taxonomy.editing.concept_finder import ConceptFinder, ConceptReference
from ...taxonomy.formats.records import get_text_error
from ...taxonomy.formats.table_input import TableInput, resolve_table_input
from ...taxonomy.mapping.reviewed_matches import Verdict, read_reviewed_matches
from ...taxonomy.source_paths import SOURCE_PATH_COLUMN
from ...taxonomy.taxonomy import Taxonomy

type ExampleInputs = TableInput | Sequence[TableInput]


def read_examples(
    inputs: ExampleInputs | None, taxonomy: Taxonomy, log_warning: Callable[[str], None]
) -> Examples | None:
    """Return the examples in `inputs`, or None if there are none.

    A row with invalid text, or whose concept is not in `taxonomy`, is skipped with a warning. If all rows of a file
    are, `InputError` is raised.
    """
    if inputs is None:
        return None
    finder = ConceptFinder(taxonomy)

    @cache
    def find_node(concept_id: str, concept_path: str) -> int | None:
        # A reviewer who corrects the id leaves the old path, so a path is used only for an id that no longer exists.
        if concept_id in taxonomy.node_by_id:
            return taxonomy.node_by_id[concept_id]
        # With no id, the root means "none".
        return finder.find_node(ConceptReference(concept_id, concept_path))

    matches, nodes = [], []
    for source in inputs if isinstance(inputs, list | tuple) else [inputs]:
        file_matches, errors = read_reviewed_matches(resolve_table_input(source, "examples")), []
        for match in file_matches:
            if text_error := get_text_error(match.name, match.description):
                errors.append(f"{match.source_position}: this example has {text_error}.")
            elif (node := find_node(match.concept_id, match.concept_path)) is None:
                concept_id = format_for_message(match.concept_id)
                errors.append(f"{match.source_position}: the taxonomy has no concept {concept_id}.")
            elif match.verdict is not Verdict.RELATED:
                matches.append(match)
                nodes.append(node)
        if len(errors) == len(file_matches):
            raise InputError(f"{errors[0]} No example in this file is usable.")
        if errors:
            log_warning(f"{errors[0]} Skipped {len(errors):,} of {len(file_matches):,} examples.")
    if not matches:
        return None

    concepts = Concepts.from_names([match.name for match in matches])
    table = replace(concepts, descriptions=[match.description for match in matches]).to_table()
    items = Items.from_table(
        table.append_column(SOURCE_PATH_COLUMN, [[match.source_path for match in matches]])
    )
    is_accepted = np.array([match.verdict is not Verdict.REJECT for match in matches])
    examples = Examples.from_rows(items, np.array(nodes), is_accepted, len(taxonomy))
    if np.count_nonzero(examples.accepted.sum(1)) > MAX_TRAINING_EXAMPLES:
        log_warning(
            f"The classifier learns from {MAX_TRAINING_EXAMPLES:,} of the examples, with those of the most frequent "
            "concepts thinned out. The others apply only to equal items."
        )
    return examples
