"""`taxograft relations predict` and `taxograft relations evaluate`"""

import json
from contextlib import closing
from typing import TypedDict

import numpy as np
from rich.table import Table

from ...core.errors import InputError
from ...core.storage_path import PathLike, StoragePath
from ...model.text.encoder_source import EncoderSource
from ...model.text.token_coverage import MULTILINGUAL_ENCODER_HINT, TokenCoverageChecker
from ...relations.models.dataset import compute_f1_by_relation, compute_weighted_f1
from ...relations.models.pairs import iter_pairs, read_labeled_pairs
from ...relations.predictor import RelationEnsemble
from ...relations.serialization import load_relation_model
from ...taxonomy.concepts import Concepts
from ...taxonomy.formats.csv_export import escape_formula
from ..options import RunOptions
from ..progress import ProgressReporter
from ..terminal_text import escape_terminal_text
from .classification import ClassifiedBlock, classify_pairs


class RelationScore(TypedDict):
    """The support and the F1 of one relation."""

    pairs: int
    f1: float


class RelationMetrics(TypedDict):
    """The result of `evaluate_relations`. `relations` omits those that no pair has."""

    pairs: int
    weighted_f1: float
    accuracy: float
    share_with_path: float
    relations: dict[str, RelationScore]


def predict_relations(
    model: PathLike, pairs: PathLike, out: PathLike, *, options: RunOptions = RunOptions()
) -> int:
    """Write the most probable relation of each pair in the file `pairs` to `out`, and return the pair count."""
    progress = ProgressReporter(options.quiet)
    model_directory, pairs_file, output_file = map(StoragePath.from_uri, (model, pairs, out))
    if output_file.is_directory():
        raise InputError(f"{output_file} is a directory. Pass a file to --out.")
    if output_file.path == pairs_file.path:
        raise InputError(f"{output_file} is the input. Pass another file to --out.")
    ensemble = load_relation_model(model_directory)
    pair_count = _validate_pairs(pairs_file, ensemble, progress)
    written_count = 0
    with (
        progress.track_stage("Predicting") as report_progress,
        output_file.open_atomic_writer() as stream,
        closing(
            classify_pairs(ensemble, model_directory, iter_pairs(pairs_file), output_file.parent, options)
        ) as blocks,
    ):
        for block in blocks:
            stream.write(_format_predictions(block, ensemble.relations).encode())
            written_count += len(block.pairs)
            report_progress(written_count, pair_count, "")
    progress.print_result(f"The relations of {pair_count:,} pairs are in {output_file}")
    return pair_count


def evaluate_relations(
    model: PathLike, pairs: PathLike, *, options: RunOptions = RunOptions()
) -> RelationMetrics:
    """Return the metrics of a saved model on the labeled pairs in the file `pairs`."""
    model_directory = StoragePath.from_uri(model)
    labeled_pairs = read_labeled_pairs(pairs)
    ensemble = load_relation_model(model_directory)
    relations = ensemble.relations
    labels = labeled_pairs.encode_labels(relations)
    blocks = list(classify_pairs(ensemble, model_directory, labeled_pairs.pairs, None, options))
    predictions = np.concatenate([block.probabilities.argmax(1) for block in blocks])
    supports = np.bincount(labels, minlength=len(relations)).tolist()
    f1_by_relation = compute_f1_by_relation(labels, predictions, len(relations)).tolist()
    return {
        "pairs": len(labels),
        "weighted_f1": compute_weighted_f1(labels, predictions, len(relations)),
        "accuracy": float((labels == predictions).mean()),
        "share_with_path": float(np.concatenate([block.has_path for block in blocks]).mean()),
        "relations": {
            name: {"pairs": support, "f1": f1}
            for name, support, f1 in zip(relations, supports, f1_by_relation)
            if support
        },
    }


def print_metrics(metrics: RelationMetrics, as_json: bool) -> None:
    """Print the result of `evaluate_relations` as a table, or as one JSON object."""
    if as_json:
        print(json.dumps(metrics, indent=1))
        return
    table = Table("Relation", "Pairs", "F1", box=None)
    for name, score in metrics["relations"].items():
        table.add_row(escape_terminal_text(name), f"{score['pairs']:,}", f"{score['f1']:.3f}")
    table.add_row("Weighted", f"{metrics['pairs']:,}", f"{metrics['weighted_f1']:.3f}", style="bold")
    ProgressReporter().stdout.print(table, f" {metrics['share_with_path']:.1%} of the pairs have a path.")


def _validate_pairs(pairs_file: StoragePath, ensemble: RelationEnsemble, progress: ProgressReporter) -> int:
    """Read all pairs, so that a malformed row is reported before any long-running work. Return their count."""
    pair_count = 0
    non_ascii_terms: set[str] = set()
    for pair in iter_pairs(pairs_file):
        pair_count += 1
        non_ascii_terms.update(term for term in pair if not term.isascii())
    if isinstance(ensemble.word_vector_source, EncoderSource):
        terms = sorted(non_ascii_terms)
        checker = TokenCoverageChecker(ensemble.word_vector_source)
        if unsupported_indices := checker.find_unsupported_concepts(Concepts.from_names(terms)):
            progress.log_warning(
                f"The model's encoder cannot read {len(unsupported_indices):,} of the terms, such as "
                f"{terms[unsupported_indices[0]]!r}, so their relations are unreliable. {MULTILINGUAL_ENCODER_HINT}"
            )
    return pair_count


def _format_predictions(block: ClassifiedBlock, relations: list[str]) -> str:
    """Return one tab-separated line for each pair: word, word, relation, confidence."""
    lines = []
    for pair, label, confidence in zip(
        block.pairs, block.probabilities.argmax(1), block.probabilities.max(1)
    ):
        text_cells = "\t".join(map(escape_formula, (*pair, relations[label])))
        lines.append(f"{text_cells}\t{confidence:.4f}\n")
    return "".join(lines)
