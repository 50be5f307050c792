"""The `taxograft` command. Each subcommand imports its job when it runs, so that `--help` loads no heavy library."""

from dataclasses import replace
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from ..distributed.worker_setup import raise_gc_threshold
from ..jobs.options import RunOptions
from ..model.placement import Placement
from ..taxonomy.formats.options import ReadOptions
from .exit_status import exit_on_error, skip_interpreter_teardown
from .options import (
    FeedbackOption,
    OutputDirectoryOption,
    PathStoreOption,
    PreviousReleaseOption,
    build_compared_configs,
    build_concept_read_options,
    build_config,
    build_match_placement,
    build_placement,
    build_run_options,
    build_taxonomy_read_options,
    with_option_groups,
)
from .path_role import PathRole
from .relations import relations_app
from .submission.commands import job_app, submit_command

if TYPE_CHECKING:
    from ..model.config import Config

app = typer.Typer(
    help="Rank the positions of new concepts in a taxonomy: under which parent, and above which child.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)

TaxonomyArgument = Annotated[
    str,
    Argument(metavar="TAXONOMY", help="A table, path list, workbook, JSON, SKOS, OBO or WordNet."),
    PathRole.INPUT,
]
ConceptsArgument = Annotated[
    str,
    Argument(metavar="CONCEPTS", help="One name per line, a table, or a directory of tables."),
    PathRole.INPUT,
]
ModelArgument = Annotated[
    str, Argument(metavar="MODEL", help="The output of train or complete."), PathRole.MODEL_INPUT
]
NewerTaxonomyOption = Annotated[
    str | None, Option(metavar="FILE", help="A newer taxonomy, instead of the model's."), PathRole.INPUT
]


class TaskName(StrEnum):
    """The values of `--task`."""

    completion = "completion"
    expansion = "expansion"


def _print_version(is_requested: bool) -> None:
    if is_requested:
        from .. import __version__

        print(f"taxograft {__version__}")
        raise typer.Exit


@app.callback()
def declare_global_options(
    version: Annotated[
        bool, Option("--version", callback=_print_version, is_eager=True, help="Print the version and exit.")
    ] = False,
) -> None:
    """Declare the options that precede the subcommand."""


@app.command("complete")
@with_option_groups(
    model_config=build_config,
    placement=build_placement,
    run_options=build_run_options,
    taxonomy_options=build_taxonomy_read_options,
    concept_options=build_concept_read_options,
)
def run_complete(
    taxonomy: TaxonomyArgument,
    concepts: ConceptsArgument,
    out: OutputDirectoryOption,
    model_config: Config,
    placement: Placement,
    run_options: RunOptions,
    taxonomy_options: ReadOptions,
    concept_options: ReadOptions,
    paths: PathStoreOption = None,
    feedback: FeedbackOption = None,
    previous: PreviousReleaseOption = None,
) -> None:
    """Train on a taxonomy, then suggest positions for new concepts."""
    from ..jobs.complete import complete

    options = replace(run_options, taxonomy_file=taxonomy_options, concepts_file=concept_options)
    complete(
        taxonomy,
        concepts,
        out,
        config=model_config,
        placement=placement,
        options=options,
        paths=paths,
        feedback=feedback or (),
        previous=previous,
    )


@app.command("train")
@with_option_groups(
    model_config=build_config, run_options=build_run_options, taxonomy_options=build_taxonomy_read_options
)
def run_train(
    taxonomy: TaxonomyArgument,
    out: OutputDirectoryOption,
    model_config: Config,
    run_options: RunOptions,
    taxonomy_options: ReadOptions,
    paths: PathStoreOption = None,
    feedback: FeedbackOption = None,
    previous: PreviousReleaseOption = None,
) -> None:
    """Train a model on a taxonomy."""
    from ..jobs.train import train

    options = replace(run_options, taxonomy_file=taxonomy_options)
    train(
        taxonomy,
        out,
        config=model_config,
        options=options,
        paths=paths,
        feedback=feedback or (),
        previous=previous,
    )


@app.command("suggest")
@with_option_groups(
    placement=build_placement,
    run_options=build_run_options,
    taxonomy_options=build_taxonomy_read_options,
    concept_options=build_concept_read_options,
)
def run_suggest(
    model: ModelArgument,
    concepts: ConceptsArgument,
    out: OutputDirectoryOption,
    placement: Placement,
    run_options: RunOptions,
    taxonomy_options: ReadOptions,
    concept_options: ReadOptions,
    taxonomy: NewerTaxonomyOption = None,
    feedback: FeedbackOption = None,
    previous: PreviousReleaseOption = None,
) -> None:
    """Suggest positions for new concepts with a trained model."""
    from ..jobs.suggest import suggest

    options = replace(run_options, taxonomy_file=taxonomy_options, concepts_file=concept_options)
    suggest(
        model,
        concepts,
        out,
        taxonomy=taxonomy,
        placement=placement,
        options=options,
        feedback=feedback or (),
        previous=previous,
    )


@app.command("match")
@with_option_groups(
    placement=build_match_placement,
    run_options=build_run_options,
    taxonomy_options=build_taxonomy_read_options,
    concept_options=build_concept_read_options,
)
def run_match(
    model: ModelArgument,
    items: Annotated[
        str,
        Argument(
            metavar="ITEMS", help="Categories or product titles: a list, a table, a tree or a directory."
        ),
        PathRole.INPUT,
    ],
    out: OutputDirectoryOption,
    placement: Placement,
    run_options: RunOptions,
    taxonomy_options: ReadOptions,
    concept_options: ReadOptions,
    examples: Annotated[
        list[str] | None,
        Option(metavar="FILE", help="Labeled items (name, concept_id) or reviewed matches. Repeatable."),
        PathRole.INPUT,
    ] = None,
    taxonomy: NewerTaxonomyOption = None,
) -> None:
    """Assign categories or products to the existing concepts."""
    from ..jobs.match import match

    options = replace(run_options, taxonomy_file=taxonomy_options, concepts_file=concept_options)
    match(model, items, out, examples=examples, taxonomy=taxonomy, placement=placement, options=options)


@app.command("crosswalk")
def run_crosswalk(
    decisions: Annotated[
        str,
        Argument(metavar="DECISIONS", help="The review page's export, or a filled-in matches.csv."),
        PathRole.INPUT,
    ],
    out: Annotated[
        str,
        Option(metavar="FILE", help="A new .csv file, or SKOS as .ttl, .rdf, .nt or .jsonld."),
        PathRole.OUTPUT_FILE,
    ],
    source_base: Annotated[
        str | None, Option(metavar="IRI", help="In SKOS, the prefix of item ids. The default is urn:source:")
    ] = None,
    target_base: Annotated[
        str | None,
        Option(metavar="IRI", help="In SKOS, the prefix of concept ids. The default is urn:target:"),
    ] = None,
) -> None:
    """Export reviewed matches as a mapping between two taxonomies."""
    from ..jobs.crosswalk import crosswalk

    crosswalk(decisions, out, source_base=source_base, target_base=target_base)


@app.command("audit")
@with_option_groups(
    model_config=build_config, run_options=build_run_options, taxonomy_options=build_taxonomy_read_options
)
def run_audit(
    taxonomy: TaxonomyArgument,
    out: OutputDirectoryOption,
    model_config: Config,
    run_options: RunOptions,
    taxonomy_options: ReadOptions,
) -> None:
    """List the concepts that are probably misplaced, with better parents, and the duplicates."""
    from ..jobs.audit import audit

    audit(taxonomy, out, config=model_config, options=replace(run_options, taxonomy_file=taxonomy_options))


@app.command("evaluate")
@with_option_groups(
    model_configs=build_compared_configs,
    run_options=build_run_options,
    taxonomy_options=build_taxonomy_read_options,
)
def run_evaluate(
    taxonomy: TaxonomyArgument,
    out: OutputDirectoryOption,
    model_configs: list[Config],
    run_options: RunOptions,
    taxonomy_options: ReadOptions,
    task: Annotated[
        TaskName, Option(help="Expansion holds out leaves and ranks leaf positions.")
    ] = TaskName.completion,
    against: Annotated[
        str | None,
        Option(metavar="NEWER", help="A newer release, whose additions replace the held-out concepts."),
        PathRole.INPUT,
    ] = None,
    split: Annotated[
        str | None, Option(metavar="FILE", help="An earlier split.json, to reuse."), PathRole.INPUT
    ] = None,
    paths: PathStoreOption = None,
) -> None:
    """Hold out concepts, train on the rest, and report ranking metrics."""
    from ..jobs.evaluate import compare, evaluate

    options = replace(run_options, taxonomy_file=taxonomy_options)
    if len(model_configs) > 1:
        compare(
            taxonomy,
            out,
            model_configs,
            task=task.value,
            options=options,
            paths=paths,
            against=against,
            split=split,
        )
    else:
        evaluate(
            taxonomy,
            out,
            task=task.value,
            config=model_configs[0],
            options=options,
            paths=paths,
            against=against,
            split=split,
        )


@app.command("inspect")
@with_option_groups(taxonomy_options=build_taxonomy_read_options)
def run_inspect(
    taxonomy: TaxonomyArgument,
    taxonomy_options: ReadOptions,
    as_json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Show how a taxonomy file is parsed, and its structural errors."""
    from ..jobs.inspect import inspect_taxonomy

    inspect_taxonomy(taxonomy, taxonomy_options, as_json)


@app.command("apply")
@with_option_groups(taxonomy_options=build_taxonomy_read_options)
def run_apply(
    taxonomy: TaxonomyArgument,
    decisions: Annotated[
        str,
        Argument(metavar="DECISIONS", help="The review page's export, or a filled-in suggestions.csv."),
        PathRole.INPUT,
    ],
    out: Annotated[
        str, Option(metavar="FILE", help="The new taxonomy, in the input's format."), PathRole.OUTPUT_FILE
    ],
    taxonomy_options: ReadOptions,
) -> None:
    """Write a copy of the taxonomy with the accepted concepts inserted."""
    from ..jobs.apply import apply

    apply(taxonomy, decisions, out, options=taxonomy_options)


app.command("submit", context_settings={"allow_interspersed_args": False})(submit_command)
app.add_typer(relations_app, name="relations")
app.add_typer(job_app, name="job")


def main() -> None:
    """Run the command line."""
    raise_gc_threshold(1_000_000)  # Unlike a worker, the driver holds few large arrays.
    with skip_interpreter_teardown(), exit_on_error():
        app()
