"""`taxograft relations paths`"""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from rich.table import Table

from ...core.storage_path import PathLike, StoragePath
from ...relations.extraction.path_store import MANIFEST_FILE, PathCount, PathStore, WordPair
from ..progress import ProgressReporter
from ..terminal_text import escape_terminal_text

if TYPE_CHECKING:
    from ...relations.models.path_model import PredictedPath


def print_paths(source: PathLike, pair: WordPair, top_k: int) -> None:
    """Print the `top_k` observed and the `top_k` predicted paths of `pair`. `source` is a path store or a model."""
    directory, console = StoragePath.from_uri(source), ProgressReporter().stdout
    predicted_paths = None
    if (directory / MANIFEST_FILE).exists():
        [observed_paths] = PathStore.from_directory(directory).find_paths([pair])
    else:
        observed_paths, predicted_paths = _find_model_paths(directory, pair, top_k)

    console.print(escape_terminal_text(f"X is {pair[0]}, and Y is {pair[1]}."), end="\n\n")
    observed_rows = [(str(path.frequency), path) for path in observed_paths[:top_k]]
    console.print(
        _build_table("Seen", observed_rows) if observed_rows else "No path between them was seen.", ""
    )
    if predicted_paths is None:
        console.print("Only a model with +Aug or +Rep, such as lexnet-aug, predicts paths.")
    else:
        predicted_rows = [(f"{plausibility:.3f}", path) for path, plausibility in predicted_paths]
        console.print(_build_table("Predicted", predicted_rows))


def _find_model_paths(
    model_directory: StoragePath, pair: WordPair, top_k: int
) -> tuple[list[PathCount], list[PredictedPath] | None]:
    """Return the observed paths, and the predicted ones if the model has a path model."""
    # These import torch, which a path store does not need.
    from ...relations.predictor import RelationPredictor
    from ...relations.serialization import load_relation_model

    ensemble = load_relation_model(model_directory)
    predictor = RelationPredictor(ensemble)
    [observed_paths] = predictor.find_paths([pair])
    if not ensemble.path_model:
        return observed_paths, None
    word_vectors = predictor.embed_words(list(pair))
    [predicted_paths] = ensemble.path_model.predict_paths(word_vectors[:1], word_vectors[1:], top_k)
    return observed_paths, sorted(predicted_paths, key=lambda prediction: -prediction.plausibility)[:top_k]


def _build_table(value_heading: str, rows: Iterable[tuple[str, PathCount]]) -> Table:
    table = Table(value_heading, "Phrase", "Path", box=None)
    table.columns[2].overflow = "fold"
    for value, path_count in rows:
        table.add_row(value, escape_terminal_text(path_count.phrase), escape_terminal_text(path_count.path))
    return table
