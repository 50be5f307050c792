"""The marker with which a command-line parameter declares that it is a path, and what the command does with it.

`taxograft submit` reads the markers to decide what to upload and where the job writes:

    TaxonomyArgument = Annotated[str, Argument(metavar="TAXONOMY"), PathRole.INPUT]
"""

from enum import Enum, auto


class PathRole(Enum):
    """The role of a parameter of type `str` or `list[str]` that holds paths or URIs."""

    INPUT = auto()
    """A file or directory that the command reads."""
    MODEL_INPUT = auto()
    """A model directory, or an output directory of which only the `model` subdirectory is read."""
    NAME_OR_INPUT = auto()
    """A local directory that the command reads if it exists, and otherwise the name of a pretrained model."""
    OUTPUT_DIRECTORY = auto()
    """The directory that the command locks and writes its results to."""
    OUTPUT_FILE = auto()
    """The single file that the command writes."""
    CACHE_DIRECTORY = auto()
    """A directory that the command reads and writes, and that is never uploaded."""
