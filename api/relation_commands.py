"""The commands of `taxograft relations` as functions."""

from ..jobs.relations.extract import extract_paths
from ..jobs.relations.predict import evaluate_relations, predict_relations
from ..jobs.relations.train import train_relations

__all__ = ["evaluate_relations", "extract_paths", "predict_relations", "train_relations"]
