"""One run of the installed command under strace. With the `best` preset and a corpus, it has every stage."""

import json
import os
import re
import shutil
import subprocess
from types import SimpleNamespace

import pyarrow.parquet as pq
import pytest
from factories import CATALOG, NEW_CATEGORIES, TAXOGRAFT_COMMAND, get_environment_without_ray, make_path_store

import taxograft
from taxograft.core.storage_path import StoragePath

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not shutil.which("strace") and not os.environ.get("CI"), reason="needs strace"),
]


def write_catalog_path_store(directory):
    graph = taxograft.read_taxonomy(CATALOG).to_networkx()
    name_by_node = {node: name.lower() for node, name in graph.nodes(data="name")}
    names = list(name_by_node.values())
    hypernym_triples = [
        (name_by_node[child], name_by_node[parent], "Y such as X") for parent, child in list(graph.edges)[::3]
    ]
    noise_triples = [(left, right, "X beside Y") for left in names[::4] for right in names[::9]]
    triples = [*hypernym_triples, *noise_triples, ("woks", "cookware", "Y such as X")]
    make_path_store(triples, StoragePath.from_uri(directory))


@pytest.fixture(scope="module")
def traced_run(encoder_source, tmp_path_factory):
    directory = tmp_path_factory.mktemp("traced")
    encoder_directory = shutil.copytree(encoder_source.get_local_directory(), directory / "encoder")
    output_directory, path_store_directory = directory / "out", directory / "paths"
    config_file, trace_file = directory / "short.toml", directory / "trace"
    write_catalog_path_store(path_store_directory)
    config_file.write_text(
        "[tuning]\nmax_queries = 32\ncross_nodes = 2\npositions = 64\nfrozen_share = 0.7\n"
        "[episodes]\nmin_queries = 1500"
    )
    command = ["strace", "-fttt", "--seccomp-bpf", "-e", "trace=bind,connect,execve", "-o", trace_file]
    command += [TAXOGRAFT_COMMAND, "complete", CATALOG, NEW_CATEGORIES, "--out", output_directory]
    command += ["--paths", path_store_directory, "--preset", "best", "--config", config_file]
    command += ["--encoder", encoder_directory, "--epochs", "2", "--workers", "1"]
    result = subprocess.run(
        command, env=get_environment_without_ray(), capture_output=True, text=True, timeout=600
    )
    assert result.returncode == 0 and "Placed 25 concepts" in result.stdout, result.stderr
    # The saved model must not depend on these.
    shutil.rmtree(encoder_directory)
    shutil.rmtree(path_store_directory)
    return SimpleNamespace(
        output_directory=output_directory, stderr=result.stderr, trace=trace_file.read_text()
    )


def test_stderr_has_only_the_language_and_stage_lines(traced_run):
    stage_titles = tuple(json.loads((traced_run.output_directory / "run.json").read_text())["seconds"])
    assert "Fine-tuning" in stage_titles
    language_line, *stage_lines = traced_run.stderr.splitlines()
    assert language_line.startswith("Language: en.")
    assert all(line.startswith(stage_titles) for line in stage_lines), traced_run.stderr


def test_sockets_bind_and_connect_only_to_loopback(traced_run):
    calls = re.findall(r'(bind|connect)\(.*?(?:inet_addr\(|inet_pton\(AF_INET6, )"(.*?)"', traced_run.trace)
    assert {system_call for system_call, _ in calls} == {"bind", "connect"}
    assert {address for _, address in calls} <= {"127.0.0.1", "::ffff:127.0.0.1", "::1"}


def test_no_compiler_is_executed(traced_run):
    assert not re.findall(r'execve\("[^"]*/(?:cc|c\+\+|g\+\+|gcc|clang|ninja)"', traced_run.trace)


def test_no_process_outlives_the_command(traced_run):
    # strace follows every process until it exits, even after the command has.
    exits = re.findall(r"^(\d+) +(\S+) \+\+\+", traced_run.trace, re.MULTILINE)
    exit_time_by_pid = {pid: float(timestamp) for pid, timestamp in exits}
    command_pid, *descendant_pids = re.findall(r"^(\d+) +\S+ execve", traced_run.trace, re.MULTILINE)
    assert len(set(descendant_pids)) > 5 and set(descendant_pids) <= set(exit_time_by_pid)
    assert max(exit_time_by_pid.values()) < exit_time_by_pid[command_pid] + 3


def test_suggestions_and_report_show_the_supporting_path(traced_run):
    rows = pq.read_table(traced_run.output_directory / "suggestions.parquet").to_pylist()
    supported_rows = [row for row in rows if row["supporting_path"]]
    assert {row["supporting_path"] for row in supported_rows} == {"Cookware such as Woks"}
    assert all(row["parent_path"].endswith("Cookware") for row in supported_rows)
    assert "Cookware such as Woks" in (traced_run.output_directory / "report.html").read_text()


def test_saved_model_reranks_and_is_self_contained(traced_run, completed_output, tmp_path):
    filters = [("rank", "=", 1), ("query_name", "=", "Maxi Dresses")]
    [reranked_row], [default_row] = (
        pq.read_table(directory / "suggestions.parquet", filters=filters).to_pylist()
        for directory in (traced_run.output_directory, completed_output)
    )
    assert reranked_row["parent_path"].startswith("Clothing > Women")
    assert abs(reranked_row["score"] - default_row["score"]) > 0.2

    model = taxograft.Model.load(shutil.move(traced_run.output_directory / "model", tmp_path / "moved"))
    rows = pq.read_table(traced_run.output_directory / "suggestions.parquet", filters=filters[:1]).to_pylist()
    batch = [taxograft.Concept(row["query_name"], row["query_description"]) for row in rows]
    top_scores = [suggestions[0].score for suggestions in model.suggest(batch)]
    assert top_scores == pytest.approx([row["score"] for row in rows], abs=0.1)
