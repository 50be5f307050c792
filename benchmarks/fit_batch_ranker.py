"""Fits the batch ranker's weights on the `dev` splits of real additions and on simulated releases.

It writes OUTPUT_DIRECTORY/weights/all.json, which the package ships as model/batch_ranker/weights.json, and one file
for each source that was fitted without that source. Only data whose license allows it is used, and no `test` split.
"""

import argparse
import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace

import numpy as np
from growth_episodes import sample_branches, sample_hidden_nodes, sample_log_uniform
from release_pairs import RELEASE_PAIR_NAMES, Benchmark, add_directory_arguments, load_benchmark

from taxograft.core.executor import LocalExecutor
from taxograft.core.ragged import RaggedArray
from taxograft.distributed.ranking import RankingJob
from taxograft.model.batch_ranker.batch_context import BatchContext
from taxograft.model.batch_ranker.decided_queries import DecidedQueries
from taxograft.model.batch_ranker.edge_model import EdgeModel
from taxograft.model.batch_ranker.links import compute_link_features, compute_link_offsets
from taxograft.model.batch_ranker.ranker import Adaptation, BatchRanker
from taxograft.model.batch_ranker.regression import (
    Features,
    Weights,
    fit_logistic_regression,
    fit_softmax_regression,
)
from taxograft.model.batch_ranker.summaries import POSITION_COUNT, QuerySummaries, summarize_queries
from taxograft.model.batch_ranker.weights import BatchRankerWeights
from taxograft.model.completion_model import CompletionModel
from taxograft.model.feature_ranker.index import FeatureRankerIndex
from taxograft.model.ranking.partitioning import PositionFilter
from taxograft.model.ranking.query_block import QueryBlock
from taxograft.taxonomy.holdout import build_holdout_split

SOURCE_BY_NAME = {
    "shopify": "shopify",
    "shopify-2022": "shopify",
    "physh": "physh",
    "cell-ontology": "cell-ontology",
    "food": "food",
}
"""The later Shopify taxonomy contains the earlier one's additions, so the two are left out together."""
_EPISODE_COUNT = 16
_MAX_EPISODE_QUERIES = 450
_MAX_SIMULATED_EXAMPLES = 40
_SIMULATED_WEIGHT = 0.4
"""The total weight of the simulated examples, relative to that of the real ones."""
_LARGE_REAL_BATCH_WEIGHT = 10
_PRIOR_LEAF_LOGIT = -0.6
"""About a third of real additions go under an existing leaf. A small batch shows little more than that."""
_FITTED_RANK_COUNT = 3


@dataclass(frozen=True)
class Batch:
    """Queries that the first stage has ranked, with their true parents."""

    name: str
    is_real: bool
    index: FeatureRankerIndex
    queries: QuerySummaries
    parents: RaggedArray
    context: BatchContext
    decided: DecidedQueries | None
    leaf_rate: float
    """The fraction of the context's queries whose true parent is a leaf."""


@dataclass(frozen=True)
class SimulatedRelease:
    """All hidden concepts of one episode, as one batch."""

    name: str
    context: BatchContext
    new_parents: RaggedArray
    """For each query of `context`, the rows of those queries that are its parents."""


def rank_queries(model: CompletionModel, block: QueryBlock) -> tuple[FeatureRankerIndex, QuerySummaries]:
    job = RankingJob(LocalExecutor(), model, PositionFilter())
    index = job.indexed_model.unpartitioned_index.get_result()
    return index, summarize_queries(index, block, job.rank_block(block, POSITION_COUNT))


def iter_batches(
    name: str,
    is_real: bool,
    ranked: tuple[FeatureRankerIndex, QuerySummaries],
    parents: RaggedArray,
    family_labels: np.ndarray,
    generator: np.random.Generator,
) -> Iterator[Batch]:
    """Yield the queries as one batch, in smaller batches, and with some of them as feedback."""
    index, summaries = ranked
    edge_model = EdgeModel.from_index(index)
    query_count = len(summaries)
    is_under_leaf = index.graph.children.lengths[parents.values[parents.starts[:-1]]] == 0

    def make_batch(rows: np.ndarray, decided_rows: np.ndarray | None = None) -> Batch:
        context = BatchContext.from_summaries(index, edge_model, summaries.take_rows(rows))
        decided = None
        if decided_rows is not None:
            examples = summaries.take_rows(decided_rows), parents.take_rows(decided_rows)
            decided = DecidedQueries(*examples, index.graph.node_count)
        leaf_rate = is_under_leaf[rows].mean()
        rows = rows if is_real else generator.permutation(rows)[:_MAX_SIMULATED_EXAMPLES]
        return Batch(
            name,
            is_real,
            index,
            summaries.take_rows(rows),
            parents.take_rows(rows),
            context,
            decided,
            leaf_rate,
        )

    yield make_batch(np.arange(query_count))
    for _ in range(12 if is_real else 1):
        yield make_batch(generator.permutation(query_count)[: int(sample_log_uniform(generator, 1, 100))])
    for max_decided_fraction in (0.1, 0.7) if is_real else (0.7,):
        # A family is decided as a whole, or its members would reveal each other's parent.
        rows = np.argsort(generator.permutation(query_count)[family_labels], kind="stable")
        decided_count = 1 + int(
            query_count * max_decided_fraction * generator.uniform(0.1 + 0.7 * is_real, 1)
        )
        yield make_batch(rows[decided_count:], rows[:decided_count])


def iter_real_batches(name: str, benchmark: Benchmark) -> Iterator[Batch]:
    block, taxonomy = benchmark.load_queries(["dev"]), benchmark.model.taxonomy
    row_by_id = {query_id: row for row, query_id in enumerate(block.concepts.ids)}
    answers = [
        (row_by_id[row["query_id"]], taxonomy.node_by_id.get(row["parent_id"], taxonomy.graph.root))
        for row in benchmark.read_rows("dev-answers.csv")
    ]
    parents = RaggedArray.from_row_indices(*np.array(answers).T, len(row_by_id))
    family_labels = benchmark.compute_family_labels(block.concepts.ids)
    ranked = rank_queries(benchmark.model, block)
    return iter_batches(name, True, ranked, parents, family_labels, np.random.default_rng(0))


def iter_episodes(name: str, model: CompletionModel) -> Iterator[tuple[SimulatedRelease, list[Batch]]]:
    for episode in range(_EPISODE_COUNT):
        generator = np.random.default_rng([episode, len(model.taxonomy)])
        taxonomy = sample_branches(model.taxonomy, sample_log_uniform(generator, 800, 5000), generator)
        hidden_nodes = sample_hidden_nodes(taxonomy.graph, generator)
        query_nodes = generator.permutation(hidden_nodes)[:_MAX_EPISODE_QUERIES]
        if len(query_nodes) < 10:
            continue
        split = build_holdout_split(taxonomy, hidden_nodes, query_nodes)
        family_roots = query_nodes
        while (is_nested := np.isin(taxonomy.graph.first_parents[family_roots], hidden_nodes)).any():
            family_roots = np.where(is_nested, taxonomy.graph.first_parents[family_roots], family_roots)
        embeddings = model.load_embeddings().select_sentences(model.spec.build_node_sentences(taxonomy))
        episode_model = replace(
            model, taxonomy=split.taxonomy, load_embeddings=lambda table=embeddings: table
        )
        ranked = rank_queries(episode_model, QueryBlock(split.queries, embeddings))
        family_labels = np.unique(family_roots, return_inverse=True)[1]
        batches = list(iter_batches(name, False, ranked, split.parents, family_labels, generator))
        context = batches[0].context
        context_nodes = query_nodes[context.queries.source_rows]
        row_by_node = np.full(taxonomy.graph.node_count, -1)
        row_by_node[context_nodes] = np.arange(len(context_nodes))
        parents = taxonomy.graph.parents.take_rows(context_nodes)
        new_parents = RaggedArray(parents.starts, row_by_node[parents.values])
        yield SimulatedRelease(name, context, new_parents), batches


def compute_row_weights(batches: list[Batch]) -> np.ndarray:
    """Return a weight for each query of `batches`. All real data sets weigh alike, as do all simulated ones."""
    row_counts = [len(batch.queries) for batch in batches]
    is_real = np.repeat([batch.is_real for batch in batches], row_counts)
    groups = np.repeat([f"{batch.name} {batch.is_real}" for batch in batches], row_counts)
    _, group_indices, group_sizes = np.unique(groups, return_inverse=True, return_counts=True)
    weights = 1 / group_sizes[group_indices]
    return weights * np.where(
        is_real, 1 / weights[is_real].sum(), _SIMULATED_WEIGHT / weights[~is_real].sum()
    )


def concatenate_features(parts: list[Features]) -> Features:
    """Concatenate the rows of `parts`. A feature that a part lacks is zero there."""
    names = dict.fromkeys(name for part in parts for name in part)
    zeros = [np.zeros(next(iter(part.values())).shape, np.float32) for part in parts]
    return {
        name: np.concatenate(
            [part.get(name, default) for part, default in zip(parts, zeros)], dtype=np.float32
        )
        for name in names
    }


def fit_leaf_rate(batches: list[Batch]) -> Weights:
    """Fit a logistic regression to fractions: each batch is a positive and a negative row, weighted by its rate."""
    statistics = [batch.context.statistics for batch in batches] * 2
    features = {name: np.array([row[name] for row in statistics]) for name in statistics[0] if name != "bias"}
    rates = np.array([batch.leaf_rate for batch in batches])
    batch_weights = features["batch_size"][: len(batches)] * [
        _LARGE_REAL_BATCH_WEIGHT if batch.is_real and len(batch.queries) > 60 else 1 for batch in batches
    ]
    return {"bias": _PRIOR_LEAF_LOGIT} | fit_logistic_regression(
        features,
        np.full(len(statistics), _PRIOR_LEAF_LOGIT),
        np.arange(len(statistics)) < len(batches),
        0.02,
        np.append(batch_weights * rates, batch_weights * (1 - rates)),
    )


def fit_link_weights(releases: list[SimulatedRelease], weights: BatchRankerWeights) -> Weights:
    """Fit a softmax over each query's peers and the option of no link."""
    features, offsets, labels = [], [], []
    for release in releases:
        queries = release.context.queries.summaries
        peers = release.context.queries.find_peers(queries)
        is_parent = release.new_parents.contains_values(peers.rows) & peers.is_present
        features.append(compute_link_features(weights, release.context, queries, peers))
        offsets.append(compute_link_offsets(peers))
        labels.append(np.column_stack([is_parent, ~is_parent.any(1)]))
    is_true = np.concatenate(labels)
    return fit_softmax_regression(
        concatenate_features(features), np.concatenate(offsets), is_true, 0.0005 * len(is_true)
    )


def fit_weights(batches: list[Batch], releases: list[SimulatedRelease]) -> BatchRankerWeights:
    weights = BatchRankerWeights(fit_leaf_rate(batches), {}, {})
    rankers = [
        BatchRanker(batch.index, weights, batch.context, Adaptation(batch.decided)) for batch in batches
    ]
    candidates = [ranker.build_candidates(batch.queries) for ranker, batch in zip(rankers, batches)]
    is_true = np.concatenate(
        [
            batch.parents.contains_values(part.nodes) & (part.nodes >= 0)
            for batch, part in zip(batches, candidates)
        ]
    )
    row_weights = compute_row_weights(batches)
    parent_weights = fit_softmax_regression(
        concatenate_features(
            [ranker.get_pretrained_features(part) for ranker, part in zip(rankers, candidates)]
        ),
        np.concatenate([part.first_stage_logits for part in candidates]),
        is_true,
        0.002,
        row_weights,
    )
    weights = replace(weights, parent=parent_weights, link=fit_link_weights(releases, weights))

    logits = [
        replace(ranker, weights=weights).compute_parent_logits(part)
        for ranker, part in zip(rankers, candidates)
    ]
    features = concatenate_features(
        [
            ranker.compute_confidence_features(batch.queries, part, part_logits)
            for ranker, batch, part, part_logits in zip(rankers, batches, candidates, logits)
        ]
    )
    selection = np.arange(len(is_true))[:, None], np.argsort(-np.concatenate(logits))[:, :_FITTED_RANK_COUNT]
    confidence_weights = fit_logistic_regression(
        {name: values[selection].ravel() for name, values in features.items()},
        np.zeros(len(is_true) * _FITTED_RANK_COUNT),
        is_true[selection].ravel(),
        0.003,
        np.repeat(row_weights, _FITTED_RANK_COUNT),
    )
    return replace(weights, confidence=confidence_weights)


def write_weight_files(
    batches: list[Batch], releases: list[SimulatedRelease], arguments: argparse.Namespace
) -> None:
    directory = arguments.output_directory / "weights"
    directory.mkdir(exist_ok=True)
    for excluded_source in [None, *dict.fromkeys(SOURCE_BY_NAME.values())]:
        weights = fit_weights(
            [batch for batch in batches if SOURCE_BY_NAME[batch.name] != excluded_source],
            [release for release in releases if SOURCE_BY_NAME[release.name] != excluded_source],
        )
        rounded = {
            field: {name: round(value, 4) for name, value in values.items()}
            for field, values in asdict(weights).items()
        }
        file_name = f"without-{excluded_source}.json" if excluded_source else "all.json"
        (directory / file_name).write_text(json.dumps(rounded, indent=1) + "\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_directory_arguments(parser)
    arguments = parser.parse_args()
    batches: list[Batch] = []
    releases = []
    for name in SOURCE_BY_NAME:
        benchmark = load_benchmark(arguments, name)
        for release, episode_batches in iter_episodes(name, benchmark.model):
            releases.append(release)
            batches += episode_batches
        if name in RELEASE_PAIR_NAMES:
            batches += iter_real_batches(name, benchmark)
    write_weight_files(batches, releases, arguments)


if __name__ == "__main__":
    main()
