"""The batch ranker's weights. They are fitted on public taxonomies, and every saved model holds a copy."""

import json
from dataclasses import dataclass, field
from importlib.resources import files

from .regression import Weights


@dataclass(frozen=True)
class BatchRankerWeights:
    """Four linear models. Field names and feature names are stored in `model.json`."""

    leaf_rate: Weights
    """From a batch's statistics to the log-odds that one of its queries belongs under an existing leaf."""
    parent: Weights
    """From a candidate parent's features to a correction of the first stage's log-probability."""
    confidence: Weights
    """From a candidate parent's probability to the log-odds that it is correct."""
    link: Weights = field(default_factory=dict)
    """From a peer's features to the logit that it is the query's parent. It is empty in model format 4."""


def load_pretrained_weights() -> BatchRankerWeights:
    """Return the weights that `benchmarks/fit_batch_ranker.py` wrote to this package."""
    return BatchRankerWeights(**json.loads(files(__package__).joinpath("weights.json").read_bytes()))
