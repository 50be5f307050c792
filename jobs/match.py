"""`taxograft match`: assigns items to the existing concepts of a saved model's taxonomy."""

from dataclasses import asdict, replace

from ..core.storage_path import PathLike, StoragePath
from ..model.matching.concept_index import build_concept_sentences, compute_allowed_mask
from ..model.placement import MATCH_PLACEMENT, Placement
from ..model.serialization import load_model, load_sentence_keys
from ..model.text.sentences import get_missing_sentences
from ..taxonomy.formats.table_input import TableInput, resolve_table_input
from .context import start_job
from .job_size import count_leading_queries, is_small_job
from .options import RunOptions
from .output_directory import validate_output_directory
from .progress import ProgressReporter
from .stages.completion_training import get_model_metadata
from .stages.inputs import load_input_taxonomy, open_query_blocks
from .stages.match_examples import ExampleInputs, read_examples
from .stages.match_results import MATCH_RESULT_FILES, MatchSummary, write_match_files
from .stages.matching import MatchingJob, MatchInputs
from .stages.other_taxonomy import validate_other_taxonomy
from .stages.query_staging import stage_queries
from .stages.results import publish_result_files
from .summaries import print_match_summary

_ITEMS_PER_BLOCK = 4096


def match(
    model: PathLike,
    items: TableInput,
    out: PathLike,
    *,
    examples: ExampleInputs | None = None,
    taxonomy: TableInput | None = None,
    placement: Placement = MATCH_PLACEMENT,
    options: RunOptions = RunOptions(),
) -> MatchSummary:
    """Assign each item to existing concepts, or report that none fits.

    Args:
        model: The output directory of `train` or `complete`.
        items: The categories or products, as a file, a directory or a table.
        out: The output directory.
        examples: Labeled items or reviewed matches to learn from: a file or a table, or a list of them.
        taxonomy: A newer taxonomy, to use instead of the taxonomy that the model was trained on.
        placement: Which concepts may be matches, and how many to list.
        options: Where to run, and how to read the input files.
    """
    progress = ProgressReporter(options.quiet)
    model_directory = StoragePath.from_uri(model)
    output_directory = validate_output_directory(out, "match", options.cache)
    completion_model = load_model(model_directory)

    target_taxonomy, taxonomy_path = completion_model.taxonomy, model_directory
    if taxonomy is not None:
        taxonomy_path = resolve_table_input(taxonomy, "taxonomy")
        target_taxonomy = load_input_taxonomy(taxonomy_path, options, progress)
        validate_other_taxonomy(completion_model, target_taxonomy, str(taxonomy_path), progress)
    inputs = MatchInputs(
        completion_model,
        target_taxonomy,
        get_missing_sentences(build_concept_sentences(target_taxonomy), load_sentence_keys(model_directory)),
        read_examples(examples, target_taxonomy, progress.log_warning),
        placement,
        compute_allowed_mask(target_taxonomy, placement),
    )
    example_count = len(inputs.examples.items) if inputs.examples else 0
    items_path = resolve_table_input(items, "items")
    item_count, item_blocks = count_leading_queries(open_query_blocks(items_path, options, _ITEMS_PER_BLOCK))
    is_small = is_small_job(len(inputs.missing_sentences) + example_count + item_count)
    completion_model.encoder.get_local_directory()  # An unavailable encoder fails before anything is written.

    with start_job(output_directory, options, progress, is_small=is_small) as context:
        queries = stage_queries(
            context, str(items_path), item_blocks, completion_model.config, completion_model.encoder
        )
        job = MatchingJob(context, inputs, queries)
        job.run_embedding()
        summary = write_match_files(job, inputs, queries, str(taxonomy_path), context.output_directory)
        publish_result_files(
            context,
            MATCH_RESULT_FILES,
            **get_model_metadata(replace(completion_model, taxonomy=target_taxonomy), queries.fingerprint),
            items=str(items_path),
            examples=example_count,
            placement=asdict(placement),
            new_taxonomy_sentences=len(inputs.missing_sentences),
        )
    print_match_summary(progress, summary)
    return summary
