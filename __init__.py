"""Taxonomy completion: rank the positions at which new concepts belong in a taxonomy.

Each public name is imported on first use, so that `import taxograft` loads neither torch nor Ray.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .api.commands import (
        apply,
        audit,
        compare,
        complete,
        crosswalk,
        evaluate,
        match,
        read_taxonomy,
        suggest,
        train,
    )
    from .api.completion_model import Model, Suggestion
    from .api.matching import Match
    from .api.queries import Concept
    from .api.relation_commands import evaluate_relations, extract_paths, predict_relations, train_relations
    from .api.relation_model import Prediction, RelationModel
    from .core.errors import InputError, JobError
    from .jobs.options import RunOptions
    from .model.config import make_config
    from .model.placement import Placement
    from .relations.config import make_relation_config
    from .taxonomy.formats.options import ReadOptions

    __version__: str

__all__ = [
    "Concept",
    "InputError",
    "JobError",
    "Match",
    "Model",
    "Placement",
    "Prediction",
    "ReadOptions",
    "RelationModel",
    "RunOptions",
    "Suggestion",
    "apply",
    "audit",
    "compare",
    "complete",
    "crosswalk",
    "evaluate",
    "evaluate_relations",
    "extract_paths",
    "make_config",
    "make_relation_config",
    "match",
    "predict_relations",
    "read_taxonomy",
    "suggest",
    "train",
    "train_relations",
]

_PUBLIC_NAMES_BY_MODULE = {
    ".api.commands": (
        "apply",
        "audit",
        "compare",
        "complete",
        "crosswalk",
        "evaluate",
        "match",
        "read_taxonomy",
        "suggest",
        "train",
    ),
    ".api.completion_model": ("Model", "Suggestion"),
    ".api.queries": ("Concept",),
    ".api.matching": ("Match",),
    ".api.relation_commands": ("evaluate_relations", "extract_paths", "predict_relations", "train_relations"),
    ".api.relation_model": ("Prediction", "RelationModel"),
    ".core.errors": ("InputError", "JobError"),
    ".jobs.options": ("RunOptions",),
    ".model.config": ("make_config",),
    ".model.placement": ("Placement",),
    ".relations.config": ("make_relation_config",),
    ".taxonomy.formats.options": ("ReadOptions",),
}


def __getattr__(name: str) -> object:
    if name == "__version__":
        from importlib.metadata import version

        return version("taxograft")
    for module_name, public_names in _PUBLIC_NAMES_BY_MODULE.items():
        if name in public_names:
            return getattr(import_module(module_name, __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
