"""Predicts relations with a saved model in the calling process, without Ray and without output files."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from ..core.errors import InputError
from ..core.storage_path import PathLike, StoragePath
from ..relations.extraction.path_store import WordPair
from ..relations.predictor import RelationEnsemble, RelationPredictor
from ..relations.serialization import load_relation_model


@dataclass(frozen=True)
class Prediction:
    """The most probable relation of one pair, and the probabilities of all relations."""

    relation: str
    confidence: float
    probabilities: dict[str, float]
    phrases: list[str]
    """The phrases of the paths that join the two terms in the corpus, the most frequent first."""


class RelationModel:
    """A trained relation model. Create one with `load`."""

    def __init__(self, ensemble: RelationEnsemble) -> None:
        self.relations = ensemble.relations
        if ensemble.path_store:
            ensemble = replace(ensemble, path_store=ensemble.path_store.with_memory_cache())
        self._predictor = RelationPredictor(ensemble)

    @classmethod
    def load(cls, folder: PathLike) -> RelationModel:
        """Load the output directory of `relations train`, which must not be moved while the model is in use."""
        return cls(load_relation_model(StoragePath.from_uri(folder)))

    def predict(self, pairs: Sequence[Sequence[str]]) -> list[Prediction]:
        """Return one prediction for each of `pairs`, in order."""
        word_pairs = [_validate_pair(pair, pair_number) for pair_number, pair in enumerate(pairs, 1)]
        if not word_pairs:
            return []
        paths_by_pair = self._predictor.find_paths(word_pairs)
        probabilities = self._predictor.compute_probabilities(word_pairs, paths_by_pair)
        return [
            Prediction(
                relation=self.relations[pair_probabilities.argmax()],
                confidence=float(pair_probabilities.max()),
                probabilities=dict(zip(self.relations, pair_probabilities.tolist())),
                phrases=list(dict.fromkeys(path.phrase for path in paths)),
            )
            for pair_probabilities, paths in zip(probabilities, paths_by_pair)
        ]


def _validate_pair(pair: Sequence[str], pair_number: int) -> WordPair:
    if (
        isinstance(pair, str)
        or len(pair) != 2
        or not all(isinstance(term, str) and term.strip() for term in pair)
    ):
        raise InputError(f"Pair {pair_number} is not two terms: {pair!r}.")
    first_term, second_term = pair
    return first_term, second_term
