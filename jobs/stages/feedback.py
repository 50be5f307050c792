"""Reads `--feedback` and `--previous`, and attaches them to a model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from operator import or_

from ...core.executor import Executor
from ...core.hashing import compute_fingerprint
from ...core.storage_path import PathLike, StoragePath
from ...model.completion_model import CompletionModel
from ...model.feedback import Feedback, QueryDecision
from ...model.feedback_resolution import FeedbackResolver
from ...model.spec import ModelSpec
from ...model.text.embedding_cache import EmbeddingCache
from ...model.text.embedding_table import EmbeddingTable
from ...model.text.sentences import Sentence, get_missing_sentences, hash_sentences
from ...taxonomy.concepts import Concepts
from ...taxonomy.editing.decisions import Decisions, read_decisions
from ...taxonomy.formats.loader import load_taxonomy
from ...taxonomy.formats.options import ReadOptions
from ...taxonomy.formats.table_input import Table, TableInput, is_path, is_table, resolve_table_input
from ...taxonomy.releases import compare_releases
from ...taxonomy.taxonomy import Taxonomy
from ..progress import ProgressReporter

type FeedbackFiles = PathLike | Table | Sequence[PathLike | Table]
"""One file or table of decisions, or several from the oldest to the newest."""
type EmbeddingLoader = Callable[[], EmbeddingTable]


@dataclass(frozen=True)
class FeedbackInputs:
    """Decisions that are resolved against a taxonomy, but not embedded yet. Create it with `read_feedback`."""

    concepts: Concepts = field(default_factory=lambda: Concepts.from_names([]))
    decisions: list[QueryDecision] = field(default_factory=list)
    new_sentences: list[Sentence] = field(default_factory=list)
    """The sentences of `concepts` that neither the taxonomy nor the model's stored feedback has."""
    files: list[str] = field(default_factory=list)
    previous: str | None = None
    unresolved_count: int = 0
    warnings: list[str] = field(default_factory=list)

    def get_metadata(self) -> dict[str, object]:
        """Return the entries of `run.json` about the feedback: none if there is no feedback."""
        if not (self.decisions or self.files or self.previous):
            return {}
        return {"feedback": {"files": self.files, "previous": self.previous, **self._count_decisions()}}

    def log_summary(self, progress: ProgressReporter) -> None:
        """Log the counts of the decisions and the warnings."""
        if self.get_metadata():
            progress.log_info(
                "Feedback: {accepted:,} accepted concept(s), of which {applied:,} are in the taxonomy, "
                "and {rejected:,} rejected position(s).".format_map(self._count_decisions())
            )
        for warning in self.warnings:
            progress.log_warning(warning)

    def _count_decisions(self) -> dict[str, int]:
        return {
            "accepted": sum(bool(decision.accepted) for decision in self.decisions),
            "applied": sum(decision.applied_id is not None for decision in self.decisions),
            "rejected": sum(len(decision.rejected) for decision in self.decisions),
            "unresolved": self.unresolved_count,
        }


def read_feedback(
    taxonomy: Taxonomy,
    spec: ModelSpec,
    files: FeedbackFiles,
    previous: TableInput | None,
    read_options: ReadOptions,
    model: CompletionModel | None = None,
) -> FeedbackInputs:
    """Resolve against `taxonomy` the feedback of `model`, then the additions since `previous`, then `files`.

    Raises:
        InputError: `apply` could not read one of `files`, or `previous` is not a release of `taxonomy`.
    """
    sources = [files] if is_path(files) or is_table(files) else files
    paths = [resolve_table_input(source, "feedback") for source in sources]
    previous_path = None if previous is None else resolve_table_input(previous, "previous")
    stored_feedback = model.feedback if model else None
    if not (paths or previous_path):
        if not (model and stored_feedback):
            return FeedbackInputs()
        if taxonomy is model.taxonomy:
            return FeedbackInputs(stored_feedback.concepts, stored_feedback.decisions)
    decisions_by_file = [read_decisions(path) for path in paths]
    accepted_names = [concept.name for file in decisions_by_file for concept in file.accepted.values()]
    resolver = FeedbackResolver(
        taxonomy, accepted_names + (stored_feedback.concepts.names if stored_feedback else [])
    )

    warnings = []
    if model and stored_feedback:
        resolver.add_stored_feedback(stored_feedback, model.taxonomy)
    previous_name = str(previous_path) if previous_path else None
    if previous_path:
        comparison = compare_releases(load_taxonomy(previous_path, read_options).taxonomy, taxonomy)
        comparison.raise_if_unrelated(str(previous_path), "the taxonomy")
        resolver.add_applied_nodes(comparison.added_nodes)
        if not len(comparison.added_nodes):
            warnings.append(
                f"The taxonomy has no concept that {previous_name} lacks, so --previous has no effect."
            )
    for path, file_decisions in zip(paths, decisions_by_file):
        resolver.add_decisions(file_decisions)
        warnings += _list_file_warnings(path, file_decisions)
    if unresolved := resolver.unresolved_decisions:
        warnings.append(
            f"{len(unresolved):,} decision(s) refer to a concept that is not in the taxonomy, and are ignored. "
            f"The first is {unresolved[0]}."
        )

    concepts, decisions = resolver.build_decisions()
    node_sentences = set(spec.build_node_sentences(taxonomy))
    new_sentences = [
        sentence for sentence in spec.build_query_sentences(concepts) if sentence not in node_sentences
    ]
    if stored_feedback:
        new_sentences = get_missing_sentences(new_sentences, stored_feedback.embeddings.keys)
    return FeedbackInputs(
        concepts, decisions, new_sentences, list(map(str, paths)), previous_name, len(unresolved), warnings
    )


def attach_feedback(
    model: CompletionModel, inputs: FeedbackInputs, load_new_embeddings: EmbeddingLoader, executor: Executor
) -> CompletionModel:
    """Return `model` with `inputs` as its feedback. `load_new_embeddings` loads `inputs.new_sentences`, projected."""
    if compute_feedback_fingerprint(inputs) == compute_feedback_fingerprint(model.feedback):
        return model
    if not inputs.decisions:
        return replace(model, feedback=None)
    embeddings = executor.run_task(
        _gather_embeddings,
        model.spec.build_query_sentences(inputs.concepts),
        [model.load_embeddings, *([load_new_embeddings] if inputs.new_sentences else [])],
        model.feedback,
    )
    return replace(model, feedback=Feedback(inputs.concepts, inputs.decisions, embeddings))


def attach_cached_feedback(
    model: CompletionModel, inputs: FeedbackInputs, cache: EmbeddingCache, executor: Executor
) -> CompletionModel:
    """Return `attach_feedback` of sentences that the embedding stage has added to `cache`."""
    load_embeddings = partial(cache.load_embeddings, hash_sentences(inputs.new_sentences), model.projection)
    return attach_feedback(model, inputs, load_embeddings, executor)


def compute_feedback_fingerprint(feedback: Feedback | FeedbackInputs | None) -> str | None:
    """Return a hash of the decided queries and their decisions, or None if there are none."""
    if feedback is None or not feedback.decisions:
        return None
    return compute_fingerprint(vars(feedback.concepts), feedback.decisions)


def _list_file_warnings(path: StoragePath, decisions: Decisions) -> list[str]:
    if not (decisions.accepted or decisions.rejections):
        return [f"{path} has no accepted or rejected row, so it has no effect."]
    if row_count := sum(rejection.position is None for rejection in decisions.rejections):
        return [f"{path}: {row_count:,} rejected row(s) name no position, and have no effect."]
    return []


def _gather_embeddings(
    sentences: list[Sentence], loaders: list[EmbeddingLoader], stored_feedback: Feedback | None
) -> EmbeddingTable:
    tables = [load_embeddings() for load_embeddings in loaders]
    if stored_feedback:
        tables.append(stored_feedback.embeddings)
    return reduce(or_, tables).select_sentences(sentences)
