"""The commands as functions, with the command line's defaults."""

import inspect
from collections.abc import Callable
from functools import wraps

from ..jobs import train as train_job
from ..jobs.apply import apply
from ..jobs.audit import audit
from ..jobs.complete import complete
from ..jobs.crosswalk import crosswalk
from ..jobs.evaluate import compare, evaluate
from ..jobs.match import match
from ..jobs.suggest import suggest
from ..taxonomy.formats.loader import load_taxonomy
from ..taxonomy.formats.options import ReadOptions
from ..taxonomy.formats.table_input import TableInput, resolve_table_input
from ..taxonomy.taxonomy import Taxonomy
from .completion_model import Model

__all__ = [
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
]


def _with_loaded_model[**P](train_and_save: Callable[P, train_job.SavedModel]) -> Callable[P, Model]:
    """Return a function with the parameters of `train_and_save` that also loads the model.

    The command line omits that step, which takes seconds.
    """

    @wraps(train_and_save)
    def train_and_load(*arguments: P.args, **keywords: P.kwargs) -> Model:
        directory, device_name = train_and_save(*arguments, **keywords)
        return Model.load(directory, device=device_name)

    signature = inspect.signature(train_and_save).replace(return_annotation=Model)
    train_and_load.__signature__ = signature  # type: ignore[attr-defined]
    return train_and_load


train = _with_loaded_model(train_job.train)


def read_taxonomy(taxonomy: TableInput, *, options: ReadOptions = ReadOptions()) -> Taxonomy:
    """Load a taxonomy from a table, or from a file in any supported format."""
    return load_taxonomy(resolve_table_input(taxonomy, "taxonomy"), options).taxonomy
