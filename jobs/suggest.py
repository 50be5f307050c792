"""`taxograft suggest`: suggests positions with a saved model."""

from dataclasses import asdict, replace
from functools import partial
from itertools import chain

from ..core.storage_path import PathLike, StoragePath
from ..model.manifest import copy_model
from ..model.placement import Placement
from ..model.ranking.partitioning import PositionFilter
from ..model.serialization import load_model, load_sentence_keys
from ..model.text.embedding_cache import EmbeddingCache
from ..model.text.sentences import get_missing_sentences, hash_sentences
from ..taxonomy.formats.table_input import TableInput, resolve_table_input
from .context import start_job
from .job_size import count_leading_queries, is_small_job
from .options import RunOptions
from .output_directory import validate_output_directory
from .progress import ProgressReporter
from .stages.completion_training import get_model_metadata
from .stages.embedding import run_embedding_stage
from .stages.feedback import FeedbackFiles, attach_cached_feedback, read_feedback
from .stages.inputs import load_input_taxonomy, open_query_blocks
from .stages.other_taxonomy import validate_other_taxonomy
from .stages.query_staging import stage_queries
from .stages.results import SuggestionSummary, publish_result_files
from .stages.suggestion import run_suggestion_stage
from .summaries import print_suggestion_summary


def suggest(
    model: PathLike,
    concepts: TableInput,
    out: PathLike,
    *,
    taxonomy: TableInput | None = None,
    placement: Placement = Placement(),
    options: RunOptions = RunOptions(),
    feedback: FeedbackFiles = (),
    previous: TableInput | None = None,
) -> SuggestionSummary:
    """Suggest positions for new concepts with a saved model.

    Args:
        model: The output directory of `train` or `complete`.
        concepts: The new concepts, as a file, a directory or a table.
        out: The output directory.
        taxonomy: A newer taxonomy, to use instead of the taxonomy that the model was trained on.
        placement: Which positions to suggest, and how many.
        options: Where to run, and how to read the input files.
        feedback: Files of decisions on earlier suggestions, from the oldest to the newest, applied or not.
        previous: An earlier release of the taxonomy. The concepts that were added since are feedback.
    """
    progress = ProgressReporter(options.quiet)
    model_directory = StoragePath.from_uri(model)
    output_directory = validate_output_directory(out, "suggest", options.cache)
    completion_model = load_model(model_directory)
    config, spec = completion_model.config, completion_model.spec

    target_taxonomy, new_sentences = completion_model.taxonomy, []
    taxonomy_path = None if taxonomy is None else resolve_table_input(taxonomy, "taxonomy")
    taxonomy_name = str(taxonomy_path or model_directory)
    if taxonomy_path:
        target_taxonomy = load_input_taxonomy(taxonomy_path, options, progress)
    PositionFilter.from_placement(target_taxonomy, placement)  # Validates `placement` before Ray starts.
    validation_report = completion_model.validation_report
    if taxonomy_path:
        validation_report = validate_other_taxonomy(
            completion_model, target_taxonomy, taxonomy_name, progress
        )
        node_sentences = spec.build_node_sentences(target_taxonomy)
        new_sentences = get_missing_sentences(node_sentences, load_sentence_keys(model_directory))
    feedback_inputs = read_feedback(
        target_taxonomy, spec, feedback, previous, options.taxonomy_file, completion_model
    )
    feedback_inputs.log_summary(progress)
    missing_sentences = new_sentences + feedback_inputs.new_sentences

    concepts_path = resolve_table_input(concepts, "concepts")
    query_count, query_blocks = count_leading_queries(
        open_query_blocks(concepts_path, options, spec.block_size, add_ancestors=True)
    )
    is_small = is_small_job(len(missing_sentences) + query_count)
    completion_model.encoder.get_local_directory()  # An unavailable encoder fails before anything is written.

    with start_job(output_directory, options, progress, is_small=is_small) as context:
        queries = stage_queries(context, str(concepts_path), query_blocks, config, completion_model.encoder)
        cache = EmbeddingCache(output_directory.cache_directory, completion_model.encoder, config.max_tokens)

        staged_directory = context.executor.stage_for_workers(
            model_directory,
            output_directory.work_directory / "model",
            partial(copy_model, model_directory, "completion"),
        )
        if staged_directory != model_directory:
            completion_model = load_model(staged_directory)

        requests = chain([(cache, missing_sentences)], queries.iter_embedding_requests(config))
        run_embedding_stage(context, completion_model.encoder, config.max_tokens, requests)
        if taxonomy_path:
            load_new_embeddings = partial(
                cache.load_embeddings, hash_sentences(new_sentences), completion_model.projection
            )
            completion_model = completion_model.with_taxonomy(target_taxonomy, load_new_embeddings)
        completion_model = attach_cached_feedback(completion_model, feedback_inputs, cache, context.executor)
        completion_model = replace(completion_model, validation_report=validation_report)

        summary = run_suggestion_stage(context, completion_model, queries, placement, taxonomy_name)
        publish_result_files(
            context,
            **get_model_metadata(completion_model, queries.fingerprint),
            **feedback_inputs.get_metadata(),
            concepts=str(concepts_path),
            placement=asdict(placement),
            new_taxonomy_sentences=len(new_sentences),
        )
    print_suggestion_summary(progress, summary)
    return summary
