"""`taxograft audit`: lists the concepts of a taxonomy that are probably misplaced, and its duplicates."""

from ..core.errors import InputError
from ..core.storage_path import PathLike
from ..model.config import Config, FeatureRankerSettings
from ..taxonomy.formats.table_input import TableInput, resolve_table_input
from .context import start_job
from .job_size import is_small_training_job
from .options import RunOptions
from .output_directory import validate_output_directory
from .progress import ProgressReporter
from .stages.audit import run_audit_stages
from .stages.audit_results import AuditSummary, publish_audit
from .stages.completion_training import train_and_save_model
from .stages.inputs import load_input_taxonomy
from .stages.language import select_language_settings
from .stages.training_inputs import MIN_NESTED_CONCEPT_COUNT, count_nested_concepts, validate_training_inputs
from .summaries import print_audit_summary


def audit(
    taxonomy: TableInput, out: PathLike, *, config: Config = Config(), options: RunOptions = RunOptions()
) -> AuditSummary:
    """Train a model on a taxonomy, and list its concepts by the probability that their parent is wrong.

    Args:
        taxonomy: The taxonomy, as a file or a table.
        out: The output directory.
        config: The model's settings, from `make_config`, for the preset `default` or `cosine`.
        options: Where to run, and how to read the taxonomy.
    """
    progress = ProgressReporter(options.quiet)
    # The other networks can memorize a concept's parent in training, and would then confirm a wrong one.
    if config.tuning or not isinstance(config.network, FeatureRankerSettings):
        raise InputError(f"The preset '{config.preset}' cannot audit a taxonomy. Use default or cosine.")
    output_directory = validate_output_directory(out, "audit", options.cache)
    taxonomy_path = resolve_table_input(taxonomy, "taxonomy")
    input_taxonomy = load_input_taxonomy(taxonomy_path, options, progress)
    if (nested_count := count_nested_concepts(input_taxonomy)) < MIN_NESTED_CONCEPT_COUNT:
        raise InputError(
            f"{taxonomy_path} has {nested_count} concepts below the top level: too small to audit. "
            f"It needs at least {MIN_NESTED_CONCEPT_COUNT}."
        )
    config = select_language_settings(config, input_taxonomy, progress)
    inputs = validate_training_inputs(input_taxonomy, str(taxonomy_path), config, paths=None)
    is_small = is_small_training_job([config], len(input_taxonomy))

    with start_job(output_directory, options, progress, is_small=is_small) as context:
        model = train_and_save_model(inputs, context, output_directory / "model")
        summary = publish_audit(context, model, run_audit_stages(context, model), str(taxonomy_path))
    print_audit_summary(progress, summary)
    return summary
