"""`taxograft complete`: trains a model, then suggests positions."""

from dataclasses import asdict

from ..core.storage_path import PathLike
from ..model.completion_model import build_model_spec
from ..model.config import Config
from ..model.placement import Placement
from ..model.ranking.partitioning import PositionFilter
from ..taxonomy.formats.table_input import TableInput, resolve_table_input
from .context import start_job
from .job_size import count_leading_queries, is_small_training_job
from .options import RunOptions
from .output_directory import validate_output_directory
from .progress import ProgressReporter
from .stages.completion_training import get_model_metadata, train_and_save_model
from .stages.feedback import FeedbackFiles
from .stages.inputs import load_input_taxonomy, open_query_blocks
from .stages.query_staging import stage_queries
from .stages.results import SuggestionSummary, publish_result_files
from .stages.suggestion import run_suggestion_stage
from .stages.training_inputs import read_training_arguments
from .summaries import print_suggestion_summary, print_validation_report


def complete(
    taxonomy: TableInput,
    concepts: TableInput,
    out: PathLike,
    *,
    config: Config = Config(),
    placement: Placement = Placement(),
    options: RunOptions = RunOptions(),
    paths: PathLike | None = None,
    feedback: FeedbackFiles = (),
    previous: TableInput | None = None,
) -> SuggestionSummary:
    """Train a model on a taxonomy, and suggest positions in it for new concepts.

    Args:
        taxonomy: The taxonomy, as a file or a table.
        concepts: The new concepts, as a file, a directory or a table.
        out: The output directory.
        config: The model's settings, from `make_config`.
        placement: Which positions to suggest, and how many.
        options: Where to run, and how to read the input files.
        paths: The output directory of `extract_paths`, for corpus features.
        feedback: Files of decisions on earlier suggestions, from the oldest to the newest, applied or not.
        previous: An earlier release of the taxonomy. The concepts that were added since are feedback.
    """
    progress = ProgressReporter(options.quiet)
    output_directory = validate_output_directory(out, "complete", options.cache)
    taxonomy_path = resolve_table_input(taxonomy, "taxonomy")
    input_taxonomy = load_input_taxonomy(taxonomy_path, options, progress)
    PositionFilter.from_placement(input_taxonomy, placement)  # Validates `placement` before Ray starts.
    concepts_path = resolve_table_input(concepts, "concepts")
    query_blocks = open_query_blocks(
        concepts_path, options, build_model_spec(config).block_size, add_ancestors=True
    )
    inputs, feedback_inputs = read_training_arguments(
        input_taxonomy,
        str(taxonomy_path),
        config,
        options,
        progress,
        paths=paths,
        feedback=feedback,
        previous=previous,
    )
    config = inputs.config
    query_count, query_blocks = count_leading_queries(query_blocks)
    is_small = is_small_training_job([config], len(input_taxonomy) + query_count)

    with start_job(output_directory, options, progress, is_small=is_small) as context:
        queries = stage_queries(context, str(concepts_path), query_blocks, config, inputs.encoder)
        query_requests = queries.iter_embedding_requests(config)
        model = train_and_save_model(
            inputs, context, output_directory / "model", query_requests, feedback_inputs
        )
        summary = run_suggestion_stage(context, model, queries, placement, str(taxonomy_path))
        publish_result_files(
            context,
            **get_model_metadata(model, queries.fingerprint),
            **feedback_inputs.get_metadata(),
            taxonomy=str(taxonomy_path),
            concepts=str(concepts_path),
            placement=asdict(placement),
        )
    print_validation_report(progress, model.validation_report)
    print_suggestion_summary(progress, summary)
    return summary
