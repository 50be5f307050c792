"""The `taxograft relations` commands. Each imports its job when it runs, so that `--help` loads no heavy library."""

from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from ..jobs.options import RunOptions
from .options import (
    OutputDirectoryOption,
    PathStoreOption,
    build_relation_config,
    build_run_options,
    build_uncached_run_options,
    with_option_groups,
)
from .path_role import PathRole

if TYPE_CHECKING:
    from ..relations.config import RelationConfig

relations_app = typer.Typer(
    help="Extract dependency paths from text, and classify the relation between two terms.",
    no_args_is_help=True,
)

ModelArgument = Annotated[
    str, Argument(metavar="MODEL", help="The output of relations train."), PathRole.MODEL_INPUT
]
LabeledPairsArgument = Annotated[
    str, Argument(metavar="PAIRS", help="Two terms and their relation per line."), PathRole.INPUT
]


@relations_app.command("extract")
@with_option_groups(run_options=build_uncached_run_options)
def run_extract(
    corpus: Annotated[
        list[str],
        Argument(
            metavar="CORPUS...",
            help="Files or directories of text, WikiExtractor output, JSON Lines or Parquet.",
        ),
        PathRole.INPUT,
    ],
    out: OutputDirectoryOption,
    run_options: RunOptions,
    terms: Annotated[
        list[str] | None,
        Option(metavar="FILE", help="A taxonomy or list whose names count as one word. Repeatable."),
        PathRole.INPUT,
    ] = None,
    min_count: Annotated[int, Option(metavar="N", min=1, help="Drop the paths that occur less often.")] = 5,
    text_column: Annotated[
        str | None, Option(metavar="NAME", help="The text field of JSON Lines or Parquet.")
    ] = None,
    parser: Annotated[
        str, Option(metavar="NAME", help="A spaCy model's name or directory."), PathRole.NAME_OR_INPUT
    ] = "en_core_web_sm",
) -> None:
    """Parse a corpus into counted (word, word, path) triples."""
    from ..jobs.relations.extract import extract_paths

    extract_paths(
        corpus,
        out,
        terms=terms or (),
        parser=parser,
        min_count=min_count,
        text_column=text_column,
        options=run_options,
    )


@relations_app.command("train")
@with_option_groups(relation_config=build_relation_config, run_options=build_run_options)
def run_train(
    dataset: Annotated[
        str, Argument(metavar="DATASET", help="A directory with train.tsv and val.tsv."), PathRole.INPUT
    ],
    out: OutputDirectoryOption,
    relation_config: RelationConfig,
    run_options: RunOptions,
    paths: PathStoreOption = None,
    vectors: Annotated[
        str | None,
        Option(
            metavar="FILE",
            help="GloVe or word2vec text, instead of the encoder's vectors.",
            rich_help_panel="Model",
        ),
        PathRole.INPUT,
    ] = None,
) -> None:
    """Train a classifier of word pairs."""
    from ..jobs.relations.train import train_relations

    train_relations(dataset, out, config=relation_config, paths=paths, vectors=vectors, options=run_options)


@relations_app.command("predict")
@with_option_groups(run_options=build_uncached_run_options)
def run_predict(
    model: ModelArgument,
    pairs: Annotated[str, Argument(metavar="PAIRS", help="Two terms per line."), PathRole.INPUT],
    out: Annotated[
        str,
        Option(metavar="FILE", help="Tab-separated: word, word, relation, confidence."),
        PathRole.OUTPUT_FILE,
    ],
    run_options: RunOptions,
) -> None:
    """Predict the most probable relation of each pair."""
    from ..jobs.relations.predict import predict_relations

    predict_relations(model, pairs, out, options=run_options)


@relations_app.command("evaluate")
@with_option_groups(run_options=build_uncached_run_options)
def run_evaluate(
    model: ModelArgument,
    pairs: LabeledPairsArgument,
    run_options: RunOptions,
    as_json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Measure a model's F1 on labeled pairs."""
    from ..jobs.relations.predict import evaluate_relations, print_metrics

    print_metrics(evaluate_relations(model, pairs, options=run_options), as_json)


@relations_app.command("paths")
def run_paths(
    model: Annotated[
        str, Argument(metavar="MODEL", help="The output of relations train or extract."), PathRole.MODEL_INPUT
    ],
    first_word: Annotated[str, Argument(metavar="WORD")],
    second_word: Annotated[str, Argument(metavar="WORD")],
    top_k: Annotated[int, Option(metavar="N", min=1, help="The number of paths of each kind.")] = 10,
) -> None:
    """Show the paths that join two words in the corpus, and those that the model predicts."""
    from ..jobs.relations.explain import print_paths

    print_paths(model, (first_word, second_word), top_k)


@relations_app.command("plot")
def run_plot(
    model: ModelArgument,
    pairs: LabeledPairsArgument,
    out: Annotated[str, Option(metavar="FILE", help="A .png, .svg or .pdf."), PathRole.OUTPUT_FILE],
) -> None:
    """Plot the pairs' representations with t-SNE, colored by relation."""
    from ..jobs.relations.plot import plot_relations

    plot_relations(model, pairs, out)
