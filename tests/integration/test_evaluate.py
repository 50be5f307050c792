"""Evaluations and comparisons on the example catalog."""

import json

import numpy as np
import pytest
from factories import CATALOG, SMALL_ENCODER

import taxograft
from taxograft import Placement
from taxograft.cli.app import app

pytestmark = pytest.mark.slow


def read_json(file):
    return json.loads(file.read_text())


def test_taxoenrich_metrics_match_the_saved_models_suggestions(tmp_path):
    config_file, output_directory = tmp_path / "config.toml", tmp_path / "out"
    config_file.write_text("preset = 'paper'\n[network]\nlstm_size = 8\nslices = 2\n[episodes]\nfolds = 2")
    config = taxograft.make_config(file=config_file, encoder=SMALL_ENCODER, epochs=2)
    returned_metrics = taxograft.evaluate(CATALOG, output_directory, task="expansion", config=config)

    saved_metrics = read_json(output_directory / "metrics.json")
    split = read_json(output_directory / "split.json")
    assert saved_metrics["all"] == returned_metrics["all"] == returned_metrics["leaf"]
    assert not set(split["test"]) & set(split["validation"])
    assert saved_metrics["epochs"] == 2
    assert saved_metrics["recall_at"]["10"] == saved_metrics["all"]["recall@10"]

    full_taxonomy = taxograft.read_taxonomy(CATALOG).to_networkx()
    test_names = [full_taxonomy.nodes[concept_id]["name"] for concept_id in split["test"]]
    model = taxograft.Model.load(output_directory)
    suggestions_by_query = model.suggest(test_names, Placement(top_k=1000, leaves_only=True))
    first_suggestions = suggestions_by_query[0]
    assert len(first_suggestions) == saved_metrics["positions"] == len(full_taxonomy) - len(test_names) + 1
    assert [suggestion.parent_path for suggestion in first_suggestions if suggestion.parent_id is None] == [
        ""
    ]
    ranks = [
        next(
            suggestion.rank
            for suggestion in suggestions
            if suggestion.parent_id in full_taxonomy.pred[concept_id]
        )
        for concept_id, suggestions in zip(split["test"], suggestions_by_query)
    ]
    assert saved_metrics["all"]["mr"] == pytest.approx(np.mean(ranks), rel=0.02)


def test_comparison_reports_mean_and_standard_deviation(embedding_cache_directory, tmp_path, capsys):
    arguments = ["evaluate", CATALOG, "--out", tmp_path, "--preset", "cosine", "--seed", 4, "--seeds", 2]
    arguments += ["--encoder", SMALL_ENCODER, "--cache", embedding_cache_directory]
    app([*map(str, arguments)], standalone_mode=False)

    first_mrr, second_mrr = (
        read_json(tmp_path / f"cosine-seed-{seed}" / "metrics.json")["all"]["mrr"] for seed in (4, 5)
    )
    assert first_mrr != second_mrr
    assert min(first_mrr, second_mrr) > 0.3
    summary = read_json(tmp_path / "metrics.json")["presets"]["cosine"]
    assert (summary["seeds"], summary["epochs"]) == ([4, 5], [0, 0])
    mean, standard_deviation = (first_mrr + second_mrr) / 2, abs(first_mrr - second_mrr) / 2**0.5
    assert f"{mean:.3f} ±{standard_deviation:.3f}" in capsys.readouterr().out
    assert (tmp_path / "recall.png").read_bytes().startswith(b"\x89PNG")
