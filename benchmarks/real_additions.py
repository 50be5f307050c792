"""Scores the default on real additions, each set with batch ranker weights that were not fitted on it.

Run fit_batch_ranker.py on the same directories first. `dev` and `test` are ranked as one batch, and `--split` is
scored. The feedback is `dev`. To score `dev` itself, it is divided in two, and each half is the other's feedback.
"""

import argparse
import json
from dataclasses import replace

import numpy as np
from fit_batch_ranker import SOURCE_BY_NAME
from release_pairs import RELEASE_PAIR_NAMES, Benchmark, add_directory_arguments, load_benchmark

from taxograft.core.artifact_store import ArtifactStore
from taxograft.core.executor import LocalExecutor
from taxograft.core.storage_path import StoragePath
from taxograft.distributed.suggestion import SuggestionPipeline
from taxograft.model.batch_ranker.weights import BatchRankerWeights
from taxograft.model.completion_model import CompletionModel
from taxograft.model.feedback import DecidedPosition, Feedback, QueryDecision
from taxograft.model.placement import Placement
from taxograft.model.ranking.query_block import QueryBlock
from taxograft.model.text.sentences import build_description_sentences, hash_sentences
from taxograft.taxonomy.release_metrics import ScoredRanking

_COLUMNS = [
    "cosine",
    "first_stage",
    "hit@1",
    "few_decisions",
    "all_decisions",
    "calibration_error",
    "adapted_calibration_error",
    "confident",
    "confident_correct",
    "family_members",
    "links",
    "links_correct",
]
_CONFIDENT = 0.8
_FEW_DECISION_COUNT = 30

type Answers = dict[str, set[DecidedPosition]]
type Row = dict[str, object]


def read_answers(benchmark: Benchmark, splits: list[str], include_moves: bool = False) -> Answers:
    """Return each query's true leaf positions and, with `include_moves`, those above the concepts that it took over."""
    suffixes = ["answers.csv", "answers-with-children.csv"][: 1 + include_moves]
    answers: Answers = {}
    for file_name in (f"{split}-{suffix}" for split in splits for suffix in suffixes):
        for row in benchmark.read_rows(file_name) if (benchmark.directory / file_name).exists() else []:
            position = DecidedPosition(row["parent_id"] or None, row["child_id"] or None)
            answers.setdefault(row["query_id"], set()).add(position)
    return answers


def suggest_positions(
    model: CompletionModel, block: QueryBlock, store: ArtifactStore, find_new_parents: bool = False
) -> dict[str, Row]:
    """Return the first suggestion of each query, by its id. `store` holds the first stage's results."""
    pipeline = SuggestionPipeline(LocalExecutor(), model, Placement(), store)
    results = pipeline.iter_suggestions(
        pipeline.job.split_block(block), len(block.concepts), 1, find_new_parents
    )
    return {row["query_id"]: row for _, table in results for row in table.to_pylist()}


def suggest_nearest_nodes(model: CompletionModel, block: QueryBlock) -> dict[str, Row]:
    """Return the leaf position of each query's nearest node by cosine, by the query's id."""
    query_vectors, node_vectors = (
        embeddings[hash_sentences(build_description_sentences(concepts))].astype(np.float32)
        for embeddings, concepts in [
            (block.embeddings, block.concepts),
            (model.load_embeddings(), model.taxonomy.concepts),
        ]
    )
    parent_ids = model.taxonomy.concepts.take_rows((query_vectors @ node_vectors.T).argmax(1)).ids
    return {
        key: {"parent_id": parent_id, "child_id": None}
        for key, parent_id in zip(block.concepts.ids, parent_ids)
    }


def check_suggestions(rows: dict[str, Row], answers: Answers, query_ids: list[str]) -> np.ndarray:
    """Return whether the first suggestion of each of `query_ids` is correct."""
    return np.array([(rows[key]["parent_id"], rows[key]["child_id"]) in answers[key] for key in query_ids])


def build_feedback(block: QueryBlock, rows: np.ndarray, answers: Answers) -> Feedback:
    concepts = block.concepts.take_rows(rows)
    decisions = [QueryDecision(tuple(sorted(answers[key], key=str))) for key in concepts.ids]
    return Feedback(concepts, decisions, block.embeddings)


def score_confidence(rows: dict[str, Row], answers: Answers, query_ids: list[str]) -> dict[str, float]:
    is_correct = check_suggestions(rows, answers, query_ids)
    confidence = np.array([rows[key]["confidence"] for key in query_ids])
    ranking = ScoredRanking(np.where(is_correct, 1, np.inf), is_correct)
    return {
        "calibration_error": ranking.compute_confidence_metrics(confidence)["calibration_error"],
        "confident": (confidence >= _CONFIDENT).sum(),
        "confident_correct": is_correct[confidence >= _CONFIDENT].sum(),
    }


def score_families(benchmark: Benchmark, rows: dict[str, Row], query_ids: list[str]) -> dict[str, float]:
    """Count the queries whose parent is new, those that get a `new_parent_id`, and those for which it is correct."""
    if not (benchmark.directory / "families.csv").exists():
        return {}
    links = {(row["query_id"], row["parent_query_id"]) for row in benchmark.read_rows("families.csv")}
    predicted_links = {(key, rows[key]["new_parent_id"]) for key in query_ids if rows[key]["new_parent_id"]}
    return {
        "family_members": len({child_id for child_id, _ in links} & set(query_ids)),
        "links": len(predicted_links),
        "links_correct": len(predicted_links & links),
    }


def score_benchmark(arguments: argparse.Namespace, name: str) -> dict[str, float]:
    benchmark = load_benchmark(arguments, name)
    file_name = f"without-{SOURCE_BY_NAME[name]}.json" if name in SOURCE_BY_NAME else "all.json"
    weights = json.loads((arguments.output_directory / "weights" / file_name).read_text())
    model = replace(benchmark.model, batch_weights=BatchRankerWeights(**weights))
    store = ArtifactStore(StoragePath.from_uri(arguments.output_directory / "ranked"))
    block = benchmark.load_queries(benchmark.splits)
    answers = read_answers(benchmark, benchmark.splits, include_moves=True)
    dev_answers = read_answers(benchmark, ["dev"])
    all_ids = np.array(block.concepts.ids)
    split = arguments.split if arguments.split in benchmark.splits else "dev"
    is_scored = np.isin(all_ids, [row["id"] for row in benchmark.read_rows(f"{split}.csv")])
    query_ids = all_ids[is_scored].tolist()

    first_stage_rows = suggest_positions(replace(model, batch_weights=None), block, store)
    rows = suggest_positions(model, block, store, (benchmark.directory / "families.csv").exists())
    metrics = {
        "cosine": check_suggestions(suggest_nearest_nodes(model, block), answers, query_ids).mean(),
        "first_stage": check_suggestions(first_stage_rows, answers, query_ids).mean(),
        "hit@1": check_suggestions(rows, answers, query_ids).mean(),
        **score_confidence(rows, answers, query_ids),
        **score_families(benchmark, rows, query_ids),
    }

    scored_masks = [is_scored]
    if split == "dev":
        is_even = benchmark.compute_family_labels(block.concepts.ids) % 2 == 0
        scored_masks = [is_scored & is_even, is_scored & ~is_even]
    is_dev = np.isin(all_ids, [row["id"] for row in benchmark.read_rows("dev.csv")])
    for column, max_count in ("few_decisions", _FEW_DECISION_COUNT), ("all_decisions", None):
        rows = {}
        for mask in scored_masks:
            decided_rows = np.random.default_rng(0).permutation(np.flatnonzero(is_dev & ~mask))[:max_count]
            adapted_model = replace(model, feedback=build_feedback(block, decided_rows, dev_answers))
            adapted_rows = suggest_positions(adapted_model, block, store)
            rows |= {key: adapted_rows[key] for key in all_ids[mask].tolist()}
        metrics[column] = check_suggestions(rows, answers, query_ids).mean()
    return metrics | {
        "adapted_calibration_error": score_confidence(rows, answers, query_ids)["calibration_error"]
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_directory_arguments(parser)
    parser.add_argument(
        "--only", default=",".join(RELEASE_PAIR_NAMES), help="comma-separated benchmark names"
    )
    parser.add_argument("--split", default="test", choices=["dev", "test"])
    arguments = parser.parse_args()
    print("| Benchmark |", " | ".join(_COLUMNS), "|\n|" + "---|" * (len(_COLUMNS) + 1), flush=True)
    for name in arguments.only.split(","):
        metrics = score_benchmark(arguments, name)
        cells = [f"{round(metrics[column], 3):g}" if column in metrics else "" for column in _COLUMNS]
        print(f"| {name} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
