"""`taxograft evaluate`: one evaluation, or a comparison of several presets and seeds."""

from collections import defaultdict
from collections.abc import Sequence
from urllib.parse import quote

from ..core.errors import InputError
from ..core.storage_path import PathLike, StoragePath
from ..model.config import Config
from ..taxonomy.formats.table_input import TableInput, resolve_table_input
from ..taxonomy.holdout import Task
from .context import JobContext, start_job
from .job_size import is_small_training_job
from .options import RunOptions
from .output_directory import COMPARISON_COMMAND, OutputDirectory, validate_output_directory
from .plots import plot_recall_curves, plot_reliability
from .progress import ProgressReporter
from .stages.evaluation import (
    METRICS_FILE,
    RECALL_PLOT_FILE,
    RELIABILITY_PLOT_FILE,
    EvaluationResult,
    EvaluationRun,
    MetricsByKind,
    PresetSummary,
    prepare_evaluation,
    remove_evaluation_files,
    run_evaluation,
    summarize_seeds,
    write_json,
)
from .stages.inputs import load_input_taxonomy
from .stages.language import select_language_settings
from .stages.release_evaluation import ReleaseEvaluationRun, find_release_additions, run_release_evaluation
from .stages.training_inputs import validate_training_inputs
from .summaries import print_comparison, print_metrics


def evaluate(
    taxonomy: TableInput,
    out: PathLike,
    *,
    task: Task = "completion",
    config: Config = Config(),
    options: RunOptions = RunOptions(),
    paths: PathLike | None = None,
    against: TableInput | None = None,
    split: PathLike | None = None,
) -> MetricsByKind:
    """Hold out concepts, train on the rest, and return the metrics for `all`, `leaf` and `non_leaf` queries.

    The task "expansion" holds out leaves and ranks leaf positions. `split` is an earlier run's `split.json`, which
    replaces the sampling. With `against`, a newer release of `taxonomy`, nothing is held out: the queries are that
    release's additions, and the result has the keys `all` and `cosine`. The other arguments are those of `complete`.
    """
    progress = ProgressReporter(options.quiet)
    taxonomy_path = resolve_table_input(taxonomy, "taxonomy")
    newer_path = None if against is None else resolve_table_input(against, "against")
    output_directory = validate_output_directory(out, "evaluate", options.cache)
    [evaluation] = _prepare_evaluations(
        taxonomy_path, [config], task, options, progress, paths, newer_path, split
    )
    is_small = is_small_training_job([config], len(evaluation.training_inputs.taxonomy))

    with start_job(output_directory, options, progress, is_small=is_small) as context:
        result = _run_evaluation(context, evaluation)
    print_metrics(progress, result.metrics_by_kind)
    _print_result_paths(progress, output_directory, bool(newer_path))
    return result.metrics_by_kind


def compare(
    taxonomy: TableInput,
    out: PathLike,
    configs: Sequence[Config],
    *,
    task: Task = "completion",
    options: RunOptions = RunOptions(),
    paths: PathLike | None = None,
    against: TableInput | None = None,
    split: PathLike | None = None,
) -> dict[str, PresetSummary]:
    """Evaluate each of `configs`, and return each preset's summary over its seeds.

    Each run has its own subdirectory of `out`. All share one executor and one embedding cache, and runs with the
    same seed have the same split.
    """
    progress = ProgressReporter(options.quiet)
    taxonomy_path = resolve_table_input(taxonomy, "taxonomy")
    newer_path = None if against is None else resolve_table_input(against, "against")
    run_names = [f"{quote(config.preset, safe='')}-seed-{config.seed}" for config in configs]
    if not run_names or len(set(run_names)) < len(run_names):
        raise InputError("A comparison needs at least one config, and no two with the same preset and seed.")
    output_directory = validate_output_directory(out, COMPARISON_COMMAND, options.cache)
    evaluations = _prepare_evaluations(
        taxonomy_path, configs, task, options, progress, paths, newer_path, split
    )
    is_small = is_small_training_job(configs, len(evaluations[0].training_inputs.taxonomy))

    results_by_preset: dict[str, list[EvaluationResult]] = defaultdict(list)
    with start_job(output_directory, options, progress, is_small=is_small) as context:
        for run_number, (run_name, evaluation) in enumerate(zip(run_names, evaluations), 1):
            config = evaluation.training_inputs.config
            progress.log_info(f"Run {run_number} of {len(evaluations)}: {config.preset}, seed {config.seed}")
            run_directory = validate_output_directory(
                output_directory / run_name, "evaluate", output_directory.cache_directory
            )
            with start_job(run_directory, options, progress, is_small=is_small) as run_context:
                results_by_preset[config.preset].append(_run_evaluation(run_context, evaluation))

        summaries = {preset: summarize_seeds(results) for preset, results in results_by_preset.items()}
        with context.publish_results(taxonomy=str(taxonomy_path), runs=run_names):
            remove_evaluation_files(output_directory)
            write_json({"task": task, "presets": summaries}, output_directory / METRICS_FILE)
            _plot_comparison(results_by_preset, output_directory, bool(newer_path))
    print_comparison(progress, summaries, bool(newer_path))
    _print_result_paths(progress, output_directory, bool(newer_path))
    return summaries


def _prepare_evaluations(
    taxonomy_path: StoragePath,
    configs: Sequence[Config],
    task: Task,
    options: RunOptions,
    progress: ProgressReporter,
    paths: PathLike | None,
    newer_path: StoragePath | None,
    split: PathLike | None,
) -> Sequence[EvaluationRun | ReleaseEvaluationRun]:
    """Validate the inputs of one evaluation for each of `configs`."""
    if newer_path and split:
        raise InputError("--against holds out no test concepts, so it cannot be combined with --split.")
    taxonomy, taxonomy_name = load_input_taxonomy(taxonomy_path, options, progress), str(taxonomy_path)
    configs = [select_language_settings(config, taxonomy, progress) for config in configs]
    if not newer_path:
        return [prepare_evaluation(taxonomy, taxonomy_name, task, config, paths, split) for config in configs]
    newer = load_input_taxonomy(newer_path, options, progress)
    additions = find_release_additions(taxonomy, taxonomy_name, newer, str(newer_path))
    progress.log_info(
        f"{newer_path} adds {len(additions.queries):,} concept(s), besides renamed and moved ones."
    )
    return [
        ReleaseEvaluationRun(
            additions, task, validate_training_inputs(taxonomy, taxonomy_name, config, paths)
        )
        for config in configs
    ]


def _run_evaluation(
    context: JobContext, evaluation: EvaluationRun | ReleaseEvaluationRun
) -> EvaluationResult:
    if isinstance(evaluation, ReleaseEvaluationRun):
        return run_release_evaluation(context, evaluation)
    return run_evaluation(context, evaluation)


def _plot_comparison(
    results_by_preset: dict[str, list[EvaluationResult]],
    output_directory: OutputDirectory,
    is_against_release: bool,
) -> None:
    presets = results_by_preset.items()
    if is_against_release:
        bins = {preset: [result.reliability_bins for result in results] for preset, results in presets}
        plot_reliability(bins, output_directory / RELIABILITY_PLOT_FILE)
    else:
        curves = {preset: [result.recall_curve for result in results] for preset, results in presets}
        plot_recall_curves(curves, output_directory / RECALL_PLOT_FILE)


def _print_result_paths(
    progress: ProgressReporter, output_directory: OutputDirectory, is_against_release: bool
) -> None:
    plot_file = RELIABILITY_PLOT_FILE if is_against_release else RECALL_PLOT_FILE
    progress.print_result(f"The metrics are in {output_directory / METRICS_FILE} and {plot_file}")
