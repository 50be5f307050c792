"""The command line's option groups, each declared once for all the commands that take it.

A group is a function whose parameters are the options, and whose return value the command receives: see
`with_option_groups`. Typer derives each flag from its parameter's name. Each path parameter declares its `PathRole`.
"""

import functools
import inspect
from annotationlib import Format
from collections.abc import Callable, Mapping
from itertools import product
from typing import TYPE_CHECKING, Annotated

from typer import Option
from typer.models import OptionInfo

from ..core.errors import InputError
from ..jobs.options import DeviceName, RunOptions
from ..model.placement import MATCH_PLACEMENT, Placement
from ..taxonomy.formats.options import ReadOptions
from .path_role import PathRole

if TYPE_CHECKING:
    from ..model.config import Config
    from ..relations.config import RelationConfig

type _Command = Callable[..., None]

_PRESET_HELP = (
    "default, best, taxoenrich or paper. Baselines: cosine, bilinear, taxoexpan, arborist, tmn. "
    "Ablations: paper-s, paper-s-raw, paper-s-pgat, paper-s-sib, paper-s-roberta."
)
_RELATION_PRESET_HELP = "default, npb, npb-aug, lexnet, lexnet-h, lexnet-aug, lexnet-rep or lexnet-aug-rep."
_ENCODING_HELP = "The encoding of a text file that is not Unicode."
_SHEET_HELP = "The sheet of a workbook."
_MAX_SEED_COUNT = 100


def _create_option(panel: str, help_text: str, metavar: str | None = None, *flags: str) -> OptionInfo:
    return Option(*flags, help=help_text, metavar=metavar, rich_help_panel=panel)


_model_option = functools.partial(_create_option, "Model")
_placement_option = functools.partial(_create_option, "Suggestions")
_match_option = functools.partial(_create_option, "Matches")
_run_option = functools.partial(_create_option, "Execution")
_taxonomy_option = functools.partial(_create_option, "Taxonomy file")
_concepts_option = functools.partial(_create_option, "Concepts file")

OutputDirectoryOption = Annotated[
    str,
    Option(metavar="DIR", help="A new or empty directory, or this command's earlier output."),
    PathRole.OUTPUT_DIRECTORY,
]
PathStoreOption = Annotated[
    str | None, _model_option("The output of relations extract, for corpus features.", "DIR"), PathRole.INPUT
]
FeedbackOption = Annotated[
    list[str] | None,
    _model_option("Earlier decisions to learn from, applied or not. Repeatable.", "DECISIONS"),
    PathRole.INPUT,
]
PreviousReleaseOption = Annotated[
    str | None,
    _model_option("An earlier release. What was added since is feedback.", "TAXONOMY"),
    PathRole.INPUT,
]
_ConfigOption = Annotated[
    str | None, _model_option("A TOML file of settings that override the preset.", "FILE"), PathRole.INPUT
]
_EncoderOption = Annotated[
    str | None, _model_option("A Hugging Face model's name or directory.", "NAME"), PathRole.NAME_OR_INPUT
]
_EpochsOption = Annotated[int | None, _model_option("The maximum number of training epochs.", "N")]
_SeedOption = Annotated[int | None, _model_option("The random seed. The default is 0.", "N")]
_WorkersOption = Annotated[
    int | None,
    _run_option("The number of Ray workers, or 0 for no Ray. By default it follows the job's size.", "N"),
]
_AddressOption = Annotated[
    str | None, _run_option("Join this Ray cluster instead of starting one.", "HOST:PORT")
]
_DeviceOption = Annotated[DeviceName, _run_option("With auto, GPUs are used if torch can use them.")]
_QuietOption = Annotated[bool, _run_option("Print errors only.", None, "--quiet")]


def build_config(
    preset: Annotated[str | None, _model_option(_PRESET_HELP, "NAME")] = None,
    config: _ConfigOption = None,
    encoder: _EncoderOption = None,
    epochs: _EpochsOption = None,
    seed: _SeedOption = None,
) -> Config:
    """Return the settings of a completion model."""
    from ..model.config import make_config

    return make_config(preset, config, encoder, epochs, seed)


def build_compared_configs(
    preset: Annotated[
        list[str] | None, _model_option(f"{_PRESET_HELP} Repeat it to compare.", "NAME")
    ] = None,
    config: _ConfigOption = None,
    encoder: _EncoderOption = None,
    epochs: _EpochsOption = None,
    seed: _SeedOption = None,
    seeds: Annotated[int, _model_option("Runs per preset, with consecutive seeds from --seed.", "N")] = 1,
) -> list[Config]:
    """Return the settings of each run of `evaluate`."""
    if not 1 <= seeds <= _MAX_SEED_COUNT:
        raise InputError(f"--seeds must be from 1 to {_MAX_SEED_COUNT}, not {seeds}.")
    configs = []
    for preset_name, seed_offset in list_compared_runs(preset, seeds):
        first_seed = build_config(preset_name, config, encoder, epochs, seed).seed  # The file may set it.
        configs.append(build_config(preset_name, config, encoder, epochs, first_seed + seed_offset))
    return configs


def list_compared_runs(presets: list[str] | None, seed_count: int) -> list[tuple[str, int]]:
    """Return each run's preset ("" if none is given) and its offset from the first seed."""
    unique_presets = dict.fromkeys(presets or [""])
    return list(product(unique_presets, range(min(seed_count, _MAX_SEED_COUNT))))


def build_relation_config(
    preset: Annotated[str | None, _model_option(_RELATION_PRESET_HELP, "NAME")] = None,
    config: _ConfigOption = None,
    encoder: _EncoderOption = None,
    epochs: _EpochsOption = None,
    seed: _SeedOption = None,
) -> RelationConfig:
    """Return the settings of a relation classifier."""
    from ..relations.config import make_relation_config

    return make_relation_config(preset, config, encoder, epochs, seed)


def build_placement(
    top_k: Annotated[int, _placement_option("The number of positions to list per concept.", "N")] = 10,
    leaves_only: Annotated[
        bool, _placement_option("Never reparent an existing concept.", None, "--leaves-only")
    ] = False,
    within: Annotated[
        list[str] | None, _placement_option("Only this subtree: an id, path or name. Repeatable.", "CONCEPT")
    ] = None,
    exclude: Annotated[
        list[str] | None, _placement_option("Exclude this subtree. Repeatable.", "CONCEPT")
    ] = None,
    min_confidence: Annotated[float, _placement_option("Omit positions below this confidence.", "P")] = 0.0,
) -> Placement:
    """Return the constraints on the suggested positions."""
    return Placement(top_k, leaves_only, tuple(within or ()), tuple(exclude or ()), min_confidence)


def build_match_placement(
    top_k: Annotated[int, _match_option("The number of rows to list per item.", "N")] = MATCH_PLACEMENT.top_k,
    leaves_only: Annotated[
        bool, _match_option("Match only concepts that have no children.", None, "--leaves-only")
    ] = False,
    within: Annotated[
        list[str] | None, _match_option("Only this subtree: an id, path or name. Repeatable.", "CONCEPT")
    ] = None,
    exclude: Annotated[
        list[str] | None, _match_option("Exclude this subtree. Repeatable.", "CONCEPT")
    ] = None,
    min_confidence: Annotated[float, _match_option("Omit concepts below this confidence.", "P")] = 0.0,
) -> Placement:
    """Return the constraints on the matched concepts."""
    return build_placement(top_k, leaves_only, within, exclude, min_confidence)


def build_run_options(
    workers: _WorkersOption = None,
    address: _AddressOption = None,
    device: _DeviceOption = DeviceName.auto,
    cache: Annotated[
        str | None,
        _run_option("Store sentence embeddings here, to share them between runs.", "DIR"),
        PathRole.CACHE_DIRECTORY,
    ] = None,
    quiet: _QuietOption = False,
) -> RunOptions:
    """Return the options of a command that caches embeddings."""
    return RunOptions(workers, address, cache, quiet=quiet, device=device.value)


def build_uncached_run_options(
    workers: _WorkersOption = None,
    address: _AddressOption = None,
    device: _DeviceOption = DeviceName.auto,
    quiet: _QuietOption = False,
) -> RunOptions:
    """Return the options of a command that has no `--cache`."""
    return RunOptions(workers, address, quiet=quiet, device=device.value)


def build_taxonomy_read_options(
    id_column: Annotated[
        str | None, _taxonomy_option("The ids. A COLUMN is a header, or a number from 1.", "COLUMN")
    ] = None,
    parent_column: Annotated[str | None, _taxonomy_option("The parents.", "COLUMN")] = None,
    name_column: Annotated[str | None, _taxonomy_option("The names.", "COLUMN")] = None,
    description_column: Annotated[str | None, _taxonomy_option("The descriptions.", "COLUMN")] = None,
    path_column: Annotated[str | None, _taxonomy_option("The full paths.", "COLUMN")] = None,
    level_columns: Annotated[
        str | None, _taxonomy_option("One column per level, separated by commas.", "COLUMNS")
    ] = None,
    language: Annotated[
        str | None, _taxonomy_option("The language of the labels, such as en.", "TAG")
    ] = None,
    sheet: Annotated[str | None, _taxonomy_option(_SHEET_HELP, "NAME")] = None,
    encoding: Annotated[str | None, _taxonomy_option(_ENCODING_HELP, "NAME")] = None,
    skip_bad_rows: Annotated[
        bool,
        _taxonomy_option(
            "Skip rows with no name or a missing parent, and their descendants.", None, "--skip-bad-rows"
        ),
    ] = False,
) -> ReadOptions:
    """Return the options for reading the taxonomy file. Each parameter is the field of the same name."""
    return ReadOptions(**locals())


def build_concept_read_options(
    concept_id_column: Annotated[str | None, _concepts_option("The ids.", "COLUMN")] = None,
    concept_name_column: Annotated[str | None, _concepts_option("The names.", "COLUMN")] = None,
    concept_description_column: Annotated[str | None, _concepts_option("The descriptions.", "COLUMN")] = None,
    concept_parent_column: Annotated[str | None, _concepts_option("The source parents.", "COLUMN")] = None,
    concept_path_column: Annotated[str | None, _concepts_option("The source paths.", "COLUMN")] = None,
    concept_level_columns: Annotated[
        str | None, _concepts_option("One column per source level, separated by commas.", "COLUMNS")
    ] = None,
    concept_language: Annotated[str | None, _concepts_option("The language of the labels.", "TAG")] = None,
    concept_sheet: Annotated[str | None, _concepts_option(_SHEET_HELP, "NAME")] = None,
    concept_encoding: Annotated[str | None, _concepts_option(_ENCODING_HELP, "NAME")] = None,
) -> ReadOptions:
    """Return the options for reading the concepts file."""
    return ReadOptions(
        id_column=concept_id_column,
        name_column=concept_name_column,
        description_column=concept_description_column,
        parent_column=concept_parent_column,
        path_column=concept_path_column,
        level_columns=concept_level_columns,
        language=concept_language,
        sheet=concept_sheet,
        encoding=concept_encoding,
    )


def with_option_groups(**groups: Callable[..., object]) -> Callable[[_Command], _Command]:
    """Return a decorator that replaces each of a command's parameters named in `groups` by that group's options.

    Typer sees the options. When the command runs, each group is called with its options, and the return value is
    passed as the parameter that it replaced.
    """

    def decorate_command(command: _Command) -> _Command:
        options_by_group = {name: _get_parameters(group) for name, group in groups.items()}
        parameters = [parameter for name, parameter in _get_parameters(command).items() if name not in groups]
        for group_options in options_by_group.values():
            parameters.extend(group_options.values())

        @functools.wraps(command, assigned=("__name__", "__doc__"))
        def invoke_command(**arguments: object) -> None:
            group_values = {
                name: build_value(**{option: arguments.pop(option) for option in options_by_group[name]})
                for name, build_value in groups.items()
            }
            command(**arguments, **group_values)

        # Keyword-only parameters may have and lack defaults in any order.
        keyword_parameters = [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in parameters]
        invoke_command.__signature__ = inspect.Signature(keyword_parameters)  # type: ignore[attr-defined]
        invoke_command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return invoke_command

    return decorate_command


def _get_parameters(function: Callable[..., object]) -> Mapping[str, inspect.Parameter]:
    # An annotation may name a class that is imported only for type checking.
    return inspect.signature(function, annotation_format=Format.FORWARDREF).parameters
