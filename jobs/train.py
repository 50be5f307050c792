"""`taxograft train`: trains a model and saves it."""

from typing import NamedTuple

from ..core.storage_path import PathLike, StoragePath
from ..model.config import Config
from ..taxonomy.formats.table_input import TableInput, resolve_table_input
from .context import start_job
from .job_size import is_small_training_job
from .options import RunOptions
from .output_directory import validate_output_directory
from .progress import ProgressReporter
from .stages.completion_training import get_model_metadata, train_and_save_model
from .stages.feedback import FeedbackFiles
from .stages.inputs import load_input_taxonomy
from .stages.training_inputs import read_training_arguments
from .summaries import print_validation_report


class SavedModel(NamedTuple):
    """What is needed to load a model as it was trained."""

    directory: StoragePath
    device_name: str


def train(
    taxonomy: TableInput,
    out: PathLike,
    *,
    config: Config = Config(),
    options: RunOptions = RunOptions(),
    paths: PathLike | None = None,
    feedback: FeedbackFiles = (),
    previous: TableInput | None = None,
) -> SavedModel:
    """Train a model on a taxonomy, and save it in the directory `out`. The arguments are those of `complete`."""
    progress = ProgressReporter(options.quiet)
    taxonomy_path = resolve_table_input(taxonomy, "taxonomy")
    output_directory = validate_output_directory(out, "train", options.cache)
    input_taxonomy = load_input_taxonomy(taxonomy_path, options, progress)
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
    is_small = is_small_training_job([config], len(input_taxonomy))

    with start_job(output_directory, options, progress, is_small=is_small) as context:
        model = train_and_save_model(inputs, context, output_directory.path, feedback=feedback_inputs)
        context.write_run_record(
            **get_model_metadata(model), **feedback_inputs.get_metadata(), taxonomy=str(taxonomy_path)
        )
    print_validation_report(progress, model.validation_report)
    progress.print_result(f"The model is in {output_directory.path}")
    # A driver that has trained on a cluster's GPUs may have none itself.
    return SavedModel(output_directory.path, "cpu" if options.device == "cpu" else "auto")
