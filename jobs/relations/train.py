"""`taxograft relations train`"""

from ...core.storage_path import PathLike
from ...model.manifest import has_matching_model
from ...relations.config import PRESETS, RelationConfig
from ...relations.serialization import load_relation_model, save_relation_model
from ..context import start_job
from ..job_size import is_small_job
from ..options import RunOptions
from ..output_directory import validate_output_directory
from ..progress import ProgressReporter
from .ensemble_training import train_ensemble
from .training_inputs import validate_training_inputs


def train_relations(
    dataset: PathLike,
    out: PathLike,
    *,
    config: RelationConfig = PRESETS["default"],
    paths: PathLike | None = None,
    vectors: PathLike | None = None,
    options: RunOptions = RunOptions(),
) -> float:
    """Train a relation model, save it in `out`, and return its weighted F1 on the validation set.

    An undamaged model in `out` that has the same inputs is reused.
    """
    progress = ProgressReporter(options.quiet)
    output_directory = validate_output_directory(out, "relations train", options.cache)
    model_directory = output_directory.path
    inputs = validate_training_inputs(dataset, config, paths, vectors)
    is_reusable = has_matching_model(model_directory, "relations", inputs.id)
    is_small = is_reusable or is_small_job(len(inputs.training_labels), is_data_parallel=True)
    with start_job(output_directory, options, progress, is_small=is_small) as context:
        if is_reusable:
            progress.log_info(
                f"The model in {model_directory} was trained on these pairs with these settings, and is reused."
            )
            ensemble = load_relation_model(model_directory)
        else:
            ensemble = train_ensemble(inputs, context)
            context.output_directory.remove_completion_marker()
            save_relation_model(ensemble, model_directory)
        context.write_run_record(
            dataset=str(inputs.training.file.parent),
            model=ensemble.id,
            settings=ensemble.config.model_dump(),
            fingerprints=inputs.fingerprints,
        )
    progress.stdout.print(f"Weighted F1 on the validation set: {ensemble.validation_f1:.3f}")
    progress.print_result(f"The model is in {model_directory}")
    return ensemble.validation_f1
