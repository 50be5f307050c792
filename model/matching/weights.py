"""The matcher's pretrained weights, which depend on the kind of batch."""

import json
from dataclasses import dataclass
from importlib.resources import files

import numpy as np

from ..batch_ranker.regression import Features, Weights

_MIN_TITLE_EXCESS_WORDS, _MAX_TITLE_EXCESS_WORDS = 1.5, 4.5


@dataclass(frozen=True)
class BatchKind:
    """Two statistics of a batch, each from 0 to 1. Each weight of the matcher is a linear function of them."""

    titles: float
    """How much longer the items' names are than the concepts', as those of products are."""
    aligned: float
    """How well the items' source parents correspond to concepts."""

    @classmethod
    def from_statistics(cls, excess_word_count: float, anchor_strengths: np.ndarray) -> BatchKind:
        """Return the kind of a batch whose names have, on average, `excess_word_count` more words than concepts."""
        titles = np.interp(excess_word_count, [_MIN_TITLE_EXCESS_WORDS, _MAX_TITLE_EXCESS_WORDS], [0, 1])
        return cls(float(titles), float(anchor_strengths.mean()) ** 2)

    def expand_features(self, features: Features) -> Features:
        """Return `features` and their products with the statistics, under the names of the pretrained weights."""
        return features | {
            f"{name}:{statistic}": value * values
            for statistic, value in vars(self).items()
            for name, values in features.items()
        }

    def resolve_weights(self, weights: Weights) -> Weights:
        """Return the weights of the plain features that are equivalent to `weights` of `expand_features`."""
        return {
            name: weight
            + sum(value * weights[f"{name}:{statistic}"] for statistic, value in vars(self).items())
            for name, weight in weights.items()
            if ":" not in name
        }


@dataclass(frozen=True)
class MatcherWeights:
    """Four linear models."""

    first_pass: Weights
    """From a candidate's features to its logit."""
    second_pass: Weights
    """The same, with the votes of the batch."""
    no_match: Weights
    """From an item's features to the log-odds that no concept fits."""
    confidence: Weights
    """From a candidate's probability to the log-odds that it is correct."""

    def resolve(self, kind: BatchKind) -> MatcherWeights:
        """Return the weights for a batch of `kind`."""
        return MatcherWeights(*map(kind.resolve_weights, vars(self).values()))


def load_pretrained_weights() -> MatcherWeights:
    """Return the weights that `benchmarks/fit_matcher.py` wrote to this package."""
    return MatcherWeights(**json.loads(files(__package__).joinpath("weights.json").read_bytes()))
