"""The main job on the example catalog, with a real encoder. It runs in process unless a test sets `workers`."""

import csv
import itertools
import json
import resource
import shutil
import socket
import subprocess

import pyarrow.parquet as pq
import pytest
from factories import CATALOG, NEW_CATEGORIES, QUICK_CONFIG, TAXOGRAFT_COMMAND

import taxograft
from taxograft import InputError, Placement, RunOptions

pytestmark = pytest.mark.slow


def read_suggestions(output_directory):
    return pq.read_table(output_directory / "suggestions.parquet").to_pylist()


def read_top_suggestions(output_directory):
    """Return the rank 1 row by query name."""
    return {row["query_name"]: row for row in read_suggestions(output_directory) if row["rank"] == 1}


def read_csv_rows(file):
    with file.open(encoding="utf-8-sig", newline="") as stream:
        return list(csv.DictReader(stream))


def read_run_record(output_directory):
    return json.loads((output_directory / "run.json").read_text())


def read_visible_files(directory):
    return {file.name: file.read_bytes() for file in directory.glob("[!.]*")}


@pytest.fixture(scope="module")
def catalog_model(completed_output):
    return taxograft.Model.load(completed_output)


def test_every_query_has_ten_distinct_positions_in_rank_order(completed_output):
    rows = read_suggestions(completed_output)
    assert [row["rank"] for row in rows] == list(range(1, 11)) * 25
    assert len({(row["query_id"], row["parent_id"], row["child_id"]) for row in rows}) == 250
    for previous_row, row in itertools.pairwise(rows):
        if row["rank"] > 1:
            assert previous_row["score"] >= row["score"]
            assert previous_row["confidence"] >= row["confidence"]

    csv_rows = read_csv_rows(completed_output / "suggestions.csv")
    expected_cells = [(row["query_id"], row["parent_id"] or "", "") for row in rows]
    assert [(row["query_id"], row["parent_id"], row["decision"]) for row in csv_rows] == expected_cells
    assert read_csv_rows(completed_output / "rejects.csv") == []


def test_top_suggestions_have_expected_parents_duplicates_and_confidences(completed_output):
    top_rows = read_top_suggestions(completed_output)
    assert top_rows["Maxi Dresses"]["parent_path"].startswith("Clothing > Women")
    assert top_rows["Men's Cargo Pants"]["parent_path"].startswith("Clothing > Men")
    assert top_rows["Cordless Drills"]["parent_path"].count("Power Tools") == 1
    assert top_rows["Woks"]["requested_by"] == "Home team"
    assert top_rows["Head Phones"]["duplicate_path"].endswith("> Headphones")
    assert not top_rows["Webcams"]["duplicate_of"]
    assert top_rows["Mortgage Refinancing"]["confidence"] < 0.25
    assert top_rows["Maxi Dresses"]["confidence"] > 0.5


def test_siblings_are_other_children_of_the_parent(completed_output):
    taxonomy = taxograft.read_taxonomy(CATALOG).to_networkx()
    rows = [row for row in read_suggestions(completed_output) if row["parent_id"]]
    assert rows
    for row in rows:
        sibling_ids = set(taxonomy[row["parent_id"]]) - {row["child_id"]}
        assert set(row["siblings"]) <= {taxonomy.nodes[sibling_id]["name"] for sibling_id in sibling_ids}
        assert len(row["siblings"]) == min(3, len(sibling_ids))


def test_run_record_has_settings_and_stage_metrics(completed_output):
    record = read_run_record(completed_output)
    expected_settings = QUICK_CONFIG.model_dump()
    expected_settings["network"]["language"] = "en"
    assert record["settings"] == expected_settings
    assert all(record["fingerprints"].values())
    stage_titles = ["Embedding", "Preparing examples", "Training", "Calibrating", "Ranking"]
    assert (
        list(record["seconds"])
        == list(record["throughput"])
        == list(record["peak_memory_gb"])
        == stage_titles
    )
    assert record["throughput"]["Ranking"]["count"] == 25
    assert record["throughput"]["Training"]["per_second"] > 0
    assert record["executor"] == "in_process"
    assert 0.1 < record["peak_memory_gb"]["Training"]["driver"] < 8
    assert len(list(completed_output.glob("tensorboard/training-*/events.out.tfevents.*"))) == 2


def test_write_failure_preserves_previous_results(completed_output, tmp_path):
    taxograft.suggest(completed_output, NEW_CATEGORIES, tmp_path)
    previous_files = read_visible_files(tmp_path)
    assert len(previous_files) == 5

    soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(previous_files["report.html"]), hard_limit))
    try:
        with pytest.raises(OSError, match="File too large"):
            taxograft.suggest(completed_output, NEW_CATEGORIES, tmp_path, placement=Placement(top_k=50))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, (soft_limit, hard_limit))
    assert read_visible_files(tmp_path) == previous_files


def test_rerun_reuses_the_model_and_preserves_edited_csv(completed_output, tmp_path):
    output_directory = shutil.copytree(completed_output, tmp_path / "out")
    taxograft.complete(
        CATALOG, NEW_CATEGORIES, output_directory, config=QUICK_CONFIG, placement=Placement(top_k=2)
    )
    assert "Training" not in read_run_record(output_directory)["seconds"]
    expected_parents = [row["parent_id"] for row in read_suggestions(completed_output) if row["rank"] <= 2]
    assert [row["parent_id"] for row in read_suggestions(output_directory)] == expected_parents

    csv_file = output_directory / "suggestions.csv"
    edited_content = csv_file.read_bytes().replace(b",\n", b",accept\n", 1)
    csv_file.write_bytes(edited_content)
    with pytest.raises(InputError, match="has been edited"):
        taxograft.complete(CATALOG, NEW_CATEGORIES, output_directory, config=QUICK_CONFIG)
    assert csv_file.read_bytes() == edited_content


def test_suggest_on_ray_matches_complete(ray_executor, completed_output, tmp_path):
    taxograft.suggest(completed_output / "model", NEW_CATEGORIES, tmp_path, options=RunOptions(workers=2))
    assert read_suggestions(tmp_path) == read_suggestions(completed_output)
    record = read_run_record(tmp_path)
    assert record["executor"] == "ray"
    assert 0.2 < record["peak_memory_gb"]["Ranking"]["node"] < 64


def test_in_process_model_matches_complete(completed_output, catalog_model):
    concepts = [taxograft.Concept(row["name"], row["description"]) for row in read_csv_rows(NEW_CATEGORIES)]
    top_suggestions = [suggestions[0] for suggestions in catalog_model.suggest(concepts)]
    expected_rows = list(read_top_suggestions(completed_output).values())
    expected_scores = [row["score"] for row in expected_rows]
    assert [suggestion.score for suggestion in top_suggestions] == pytest.approx(expected_scores, abs=0.1)
    same_parent_count = sum(
        suggestion.parent_id == row["parent_id"] for suggestion, row in zip(top_suggestions, expected_rows)
    )
    assert same_parent_count >= 24


def test_same_name_nodes_are_distinguished_by_their_ancestors(catalog_model):
    men_suggestions, women_suggestions = catalog_model.suggest(["Men's Turtlenecks", "Women's Turtlenecks"])
    assert men_suggestions[0].parent_path.startswith("Clothing > Men")
    assert women_suggestions[0].parent_path.startswith("Clothing > Women")


def test_intra_batch_parents_are_found(catalog_model):
    child_names = [
        "Floral Perfume",
        "Electric Guitars",
        "Scented Candles",
        "Folding Umbrellas",
        "Step Ladders",
    ]
    parent_names = [name.split()[1] for name in child_names]
    top_suggestions = [suggestions[0] for suggestions in catalog_model.suggest(parent_names + child_names)]
    links = {(top.query_name, top.new_parent_name) for top in top_suggestions if top.new_parent_name}
    assert len(links & set(zip(child_names, parent_names))) >= max(3, len(links) - 1)


def test_placement_filters_positions(completed_output, tmp_path):
    placement = Placement(top_k=3, leaves_only=True, within=("clothing",), exclude=("Clothing > Men",))
    taxograft.suggest(completed_output, NEW_CATEGORIES, tmp_path, placement=placement)
    rows = read_suggestions(tmp_path)
    assert len(rows) == 75
    for row in rows:
        assert row["parent_path"].startswith("Clothing")
        assert "> Men" not in row["parent_path"]
        assert not row["child_id"]
    with pytest.raises(InputError, match=r"2 concepts .* 'Tops'"):
        taxograft.suggest(completed_output, NEW_CATEGORIES, tmp_path, placement=Placement(within=("Tops",)))


@pytest.mark.parametrize(("min_confidence", "expected_input_scores"), [(0.2, ["1"]), (1, [])])
def test_every_input_row_is_suggested_or_rejected(
    completed_output, tmp_path, min_confidence, expected_input_scores
):
    concepts_file, output_directory = tmp_path / "new.csv", tmp_path / "out"
    concepts_file.write_text(
        "id,name,score\na,Maxi Dresses,1\nb,,2\na,Again,3\nc,Велосипеды,4\nd,Mortgage Refinancing,5\n",
        encoding="utf-8",
    )
    placement = Placement(min_confidence=min_confidence)
    summary = taxograft.suggest(completed_output, concepts_file, output_directory, placement=placement)

    reasons = {row["name"]: row["reason"] for row in read_csv_rows(output_directory / "rejects.csv")}
    top_rows = read_top_suggestions(output_directory)
    assert sorted([*top_rows, *reasons]) == [
        "",
        "Again",
        "Maxi Dresses",
        "Mortgage Refinancing",
        "Велосипеды",
    ]
    assert (summary.placed, summary.rejected) == (len(top_rows), len(reasons))
    assert "--encoder" in reasons["Велосипеды"]
    assert "confidence" in reasons["Mortgage Refinancing"]
    assert [row["input_score"] for row in top_rows.values()] == expected_input_scores


def test_csv_decisions_apply_and_suggest_uses_the_updated_taxonomy(completed_output, tmp_path):
    names = ["=1+1", "<script>", "Kettlebells"]
    concepts_file, decisions_file = tmp_path / "new.txt", tmp_path / "decisions.csv"
    updated_taxonomy_file = tmp_path / "updated.txt"
    concepts_file.write_text("\n".join(names))
    taxograft.suggest(
        completed_output, concepts_file, tmp_path / "first", placement=Placement(leaves_only=True)
    )
    csv_rows = read_csv_rows(tmp_path / "first" / "suggestions.csv")
    assert csv_rows[0]["query_name"] == "'=1+1"

    with decisions_file.open("w", newline="") as stream:
        writer = csv.DictWriter(stream, csv_rows[0], delimiter=";")
        writer.writeheader()
        writer.writerows(row | {"decision": "Yes" if row["rank"] == "1" else ""} for row in csv_rows)
    taxograft.apply(CATALOG, decisions_file, updated_taxonomy_file)
    assert set(names) <= set(taxograft.read_taxonomy(updated_taxonomy_file).concepts.names)

    concepts_file.write_text("Adjustable Kettlebells")
    taxograft.suggest(completed_output, concepts_file, tmp_path / "second", taxonomy=updated_taxonomy_file)
    parent_names = [row["parent_path"].split(" > ")[-1] for row in read_suggestions(tmp_path / "second")]
    assert "Kettlebells" in parent_names[:3]
    assert read_run_record(tmp_path / "second")["new_taxonomy_sentences"] == 3


def test_directory_input_with_several_blocks_keeps_its_order(completed_output, tmp_path):
    input_directory = tmp_path / "parts"
    input_directory.mkdir()
    expected_names = []
    for part_index in range(2):
        names = [f"Lamp {part_index} {row_index}" for row_index in range(520)]
        (input_directory / f"{part_index}.csv").write_text("\n".join(["name", *names]))
        expected_names += names
    taxograft.suggest(completed_output, input_directory, tmp_path / "out", placement=Placement(top_k=1))
    assert [row["query_name"] for row in read_suggestions(tmp_path / "out")] == expected_names


def test_flat_taxonomy_is_ranked_by_cosine(tmp_path):
    names = [
        "Books",
        "Shoes",
        "Toys",
        "Cheese",
        "Tools",
        "Music",
        "Plants",
        "Cars",
        "Phones",
        "Sofas",
        "Wine",
    ]
    taxonomy_file = tmp_path / "flat.csv"
    taxonomy_file.write_text("id,parent_id,name\n" + "".join(f"{name},,{name}\n" for name in names))
    model = taxograft.train(taxonomy_file, tmp_path / "model", config=QUICK_CONFIG)
    top_positions = [
        (top.parent_id, top.child_id) for top, *_ in model.suggest(["Sneakers", "Cheddar", "Novels"])
    ]
    assert top_positions == [("Shoes", None), ("Cheese", None), ("Books", None)]


def test_excess_worker_count_raises_before_anything_is_written(ray_executor, tmp_path):
    options = RunOptions(workers=999)
    with pytest.raises(InputError, match="999 workers"):
        taxograft.complete(CATALOG, NEW_CATEGORIES, tmp_path / "out", config=QUICK_CONFIG, options=options)
    assert not (tmp_path / "out").exists()


def test_unreachable_address_exits_with_status_2(completed_output, tmp_path):
    with socket.socket() as non_listening_socket:
        non_listening_socket.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{non_listening_socket.getsockname()[1]}"
        arguments = ["suggest", completed_output, NEW_CATEGORIES, "--out", tmp_path, "--address", address]
        process = subprocess.run([TAXOGRAFT_COMMAND, *arguments], capture_output=True, text=True, timeout=120)
    assert process.returncode == 2
    assert "Cannot join" in process.stderr
