"""Feedback that `complete` saves in a model, and evaluations on a release pair and on a saved split."""

import csv
import json
import shutil

from decisions import make_decision, save_text, write_decisions
from factories import CATALOG, NEW_CATEGORIES, QUICK_CONFIG, SMALL_ENCODER

import taxograft
from taxograft import RunOptions
from taxograft.cli.app import app

COSINE_CONFIG = taxograft.make_config("cosine", encoder=SMALL_ENCODER)


def read_json(file):
    return json.loads(file.read_text())


def get_position(suggestion):
    return (
        suggestion.parent_id or "",
        suggestion.parent_path,
        suggestion.child_id or "",
        suggestion.child_name or "",
    )


def test_new_feedback_is_saved_without_training(completed_output, tmp_path):
    output_directory = shutil.copytree(completed_output, tmp_path / "out")
    [[top_suggestion, *_]] = taxograft.Model.load(output_directory).suggest(["Woks"])
    decisions_file = write_decisions(
        tmp_path, [make_decision("Woks", *get_position(top_suggestion), "reject", rank="1")]
    )

    taxograft.complete(
        CATALOG, NEW_CATEGORIES, output_directory, config=QUICK_CONFIG, feedback=decisions_file
    )
    record = read_json(output_directory / "run.json")
    assert "Training" not in record["seconds"]
    assert record["feedback"]["rejected"] == 1
    [suggestions] = taxograft.Model.load(output_directory).suggest(["Woks"])
    assert get_position(top_suggestion) not in map(get_position, suggestions)


def test_evaluation_against_a_release_scores_its_additions(embedding_cache_directory, tmp_path, capsys):
    additions = "9001 - Clothing > Men > Bottoms > Jeans > Skinny Jeans\n9002 - Clothing > Webcams\n"
    newer_file = save_text(
        tmp_path, "newer.txt", CATALOG.read_text().replace("Hoodies", "Fleeces") + additions
    )
    output_directory = tmp_path / "out"
    arguments = [
        "evaluate",
        CATALOG,
        "--against",
        newer_file,
        "--out",
        output_directory,
        "--preset",
        "cosine",
    ]
    arguments += ["--encoder", SMALL_ENCODER, "--cache", embedding_cache_directory]
    app([*map(str, arguments)], standalone_mode=False)

    with (output_directory / "additions.csv").open(encoding="utf-8-sig", newline="") as stream:
        rows = list(csv.DictReader(stream))
    assert [row["query_name"] for row in rows] == ["Skinny Jeans", "Webcams"]
    assert [row["true_parent_paths"] for row in rows] == ["Clothing > Men > Bottoms > Jeans", "Clothing"]
    metrics = read_json(output_directory / "metrics.json")
    assert metrics["all"]["hit@1"] == metrics["cosine"]["hit@1"] == 0.5
    first_confidence, second_confidence = (float(row["confidence"]) for row in rows)
    assert metrics["all"]["calibration_error"] <= (1 - first_confidence + second_confidence) / 2 + 1e-3
    assert sum(entry["queries"] for entry in metrics["reliability"]) == 2
    assert "calibration_error" in capsys.readouterr().out
    assert (output_directory / "reliability.png").read_bytes().startswith(b"\x89PNG")

    split = {"validation": ["1005", "1012"], "test": ["1006", "1011", "1013"]}
    split_file = save_text(tmp_path, "split.json", json.dumps(split))
    options = RunOptions(cache=embedding_cache_directory)
    split_metrics = taxograft.evaluate(
        CATALOG, output_directory, config=COSINE_CONFIG, options=options, split=split_file
    )
    assert split_metrics["all"]["queries"] == 3
    assert read_json(output_directory / "split.json") == split
    assert not (output_directory / "reliability.png").exists()
