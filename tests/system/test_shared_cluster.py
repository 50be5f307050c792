"""Tests that kill no node, on one cluster.

It has a head and two worker nodes. They have separate working directories, no Taxograft installed, and share S3.
"""

import json
import secrets
import shutil
import signal
import subprocess
import sys
import sysconfig
import venv
from dataclasses import dataclass
from pathlib import Path

import psutil
import pyarrow.parquet as pq
import pytest
from agreement import Agreement
from factories import (
    CATALOG,
    NEW_CATEGORIES,
    REPOSITORY_ROOT,
    SMALL_ENCODER,
    TAXOGRAFT_COMMAND,
    get_environment_without_ray,
)
from pyarrow import fs
from servers import NODE_CREDENTIALS

from taxograft.core.parquet_io import read_parquet
from taxograft.core.storage_path import StoragePath

pytestmark = pytest.mark.slow

AUTH_TOKEN = secrets.token_hex(32)
TIMEOUT_SECONDS = 400


@dataclass
class Cluster:
    process: psutil.Process
    address: str
    jobs_address: str
    client_environment: dict
    node_python: Path

    def resize_with_signal(self, signal_number):
        self.process.send_signal(signal_number)
        assert "resized\n" in self.process.stdout  # This reads up to that line.

    def start_client(self, *arguments, job=(), **environment_overrides):
        """Start `taxograft ARGUMENTS --address URL -- JOB`."""
        command = [TAXOGRAFT_COMMAND, *arguments, "--address", self.jobs_address, "--", *job]
        environment = self.client_environment | environment_overrides
        return subprocess.Popen(
            command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
        )

    def run_client(self, *arguments, **options):
        process = self.start_client(*arguments, **options)
        stdout, stderr = process.communicate(timeout=TIMEOUT_SECONDS)
        assert AUTH_TOKEN not in stdout + stderr
        return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)


@pytest.fixture(scope="module")
def cluster(s3_environment, tmp_path_factory):
    python = create_environment_without_taxograft(tmp_path_factory.mktemp("nodes"))
    environment = get_environment_without_ray() | {"RAY_AUTH_TOKEN": AUTH_TOKEN}
    command = [sys.executable, Path(__file__).with_name("resizable_cluster.py"), "--python", python]
    with psutil.Popen(
        command, env=environment | NODE_CREDENTIALS, stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            address, jobs_address = (process.stdout.readline().split()[-1] for _ in range(2))
            yield Cluster(process, address, jobs_address, environment, python)
        finally:
            process.terminate()


@pytest.fixture
def gpu_node(cluster):
    cluster.resize_with_signal(signal.SIGUSR1)
    yield
    cluster.resize_with_signal(signal.SIGUSR2)


@pytest.fixture
def taxograft_on_nodes(cluster):
    """Install Taxograft on the nodes, as a driver that joins with an address requires."""
    [site_packages] = cluster.node_python.parents[1].glob("lib/*/site-packages")
    (site_packages / "taxograft").symlink_to(REPOSITORY_ROOT)
    yield
    (site_packages / "taxograft").unlink()


def create_environment_without_taxograft(directory):
    """Return the interpreter of a new virtual environment that has only Taxograft's dependencies."""
    venv.create(directory, symlinks=True)
    # A plain path entry adds the libraries, without running the import hook of the editable install.
    [site_packages] = directory.glob("lib/*/site-packages")
    (site_packages / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    python = directory / "bin" / "python"
    assert subprocess.run([python, "-c", "import taxograft"], capture_output=True, cwd=directory).returncode
    return python


def list_s3_files(directory):
    entries = directory.filesystem.get_file_info(fs.FileSelector(directory.path, recursive=True))
    return [StoragePath.from_uri(f"s3://{entry.path}") for entry in entries if entry.is_file]


def list_listening_addresses(process):
    try:
        return [
            connection.laddr.ip for connection in process.net_connections() if connection.status == "LISTEN"
        ]
    except psutil.Error:
        return []


def test_submitted_complete_matches_a_local_run(cluster, completed_output, tmp_path):
    concepts_file = shutil.copy(NEW_CATEGORIES, tmp_path / 'it\'s $(echo x) "new"; `ö` *.csv')
    taxonomy_uri, output_uri = "s3://shared/categories.txt", "s3://shared/run"
    StoragePath.from_uri(CATALOG).copy_to(StoragePath.from_uri(taxonomy_uri))
    settings = "--encoder", SMALL_ENCODER, "--epochs", "2"
    result = cluster.run_client(
        "submit", job=["complete", taxonomy_uri, concepts_file, "--out", output_uri, *settings]
    )
    assert result.returncode == 0, result
    assert "Placed 25 concepts" in result.stdout and "Training" in result.stdout

    output_directory = StoragePath.from_uri(output_uri)
    agreement = Agreement.from_tables(
        pq.read_table(completed_output / "suggestions.parquet"),
        read_parquet(output_directory / "suggestions.parquet"),
    )
    assert agreement.is_within(min_agreement=0.99, max_score_difference=0.01), agreement
    run_record = json.loads((output_directory / "run.json").read_bytes())
    assert (run_record["nodes"], run_record["workers"]) == (3, 2)
    assert run_record["concepts"].endswith(concepts_file.name)
    assert not any(AUTH_TOKEN.encode() in file.read_bytes() for file in list_s3_files(output_directory))

    processes = cluster.process.children(recursive=True)
    addresses = [address for process in processes for address in list_listening_addresses(process)]
    assert len(addresses) > 8 and set(addresses) <= {"127.0.0.1", "::ffff:127.0.0.1", "::1"}


def test_job_receives_arguments_verbatim_and_returns_the_exit_status(cluster):
    job = ["inspect", NEW_CATEGORIES, "--name-column", 'a b\'; "$HOME" \\ `id` é']
    remote_result = cluster.run_client("submit", job=job)
    local_result = subprocess.run([TAXOGRAFT_COMMAND, *job], capture_output=True, text=True)
    assert remote_result.returncode == local_result.returncode == 2 and "$HOME" in remote_result.stdout
    assert remote_result.stdout.partition(".csv")[2] == local_result.stderr.partition(".csv")[2]


def test_output_that_nodes_cannot_access_is_rejected_before_any_work(cluster):
    result = cluster.run_client("submit", "--detach", job=["train", CATALOG, "--out", "s3://private/model"])
    assert result.returncode == 2 and "s3://private/model is not accessible from every node" in result.stderr
    assert not list_s3_files(StoragePath.from_uri("s3://private"))


def test_detached_job_can_be_inspected_and_stopped(cluster, tmp_path):
    job = ["train", CATALOG, "--out", tmp_path, "--encoder", SMALL_ENCODER, "--epochs", "9999"]
    job_id = cluster.run_client("submit", "--detach", job=job).stdout.strip()
    assert cluster.run_client("job", "status", job_id).stdout == "running\n"
    assert cluster.run_client("job", "stop", job_id).returncode == 0
    result = cluster.run_client("job", "logs", job_id, "--follow")
    assert result.returncode == 1 and "was stopped" in result.stderr
    assert cluster.run_client("job", "logs", "unknown-id").returncode == 2


def test_sigint_stops_the_job(cluster, tmp_path):
    client = cluster.start_client(
        "submit", job=["train", CATALOG, "--out", tmp_path, "--encoder", SMALL_ENCODER]
    )
    job_id = client.stderr.readline().split()[-1]
    client.send_signal(signal.SIGINT)
    client.communicate(timeout=100)
    assert client.returncode == 130
    assert cluster.run_client("job", "status", job_id).stdout == "stopped\n"


def test_invalid_token_is_rejected_and_not_printed(cluster):
    result = cluster.run_client("submit", job=["inspect", CATALOG], RAY_AUTH_TOKEN="not-the-token")
    assert result.returncode == 2 and "needs its token" in result.stderr
    assert "not-the-token" not in result.stderr


def test_joining_nodes_that_lack_the_package_is_rejected(cluster, tmp_path):
    script = """
import os, sys
from taxograft.cli.exit_status import exit_on_error
from taxograft.distributed.connection import open_ray_executor
from taxograft.distributed.loopback import configure_loopback
with exit_on_error(), configure_loopback(os.environ["RAY_AUTH_TOKEN"]), open_ray_executor(sys.argv[1]):
    pass
"""
    command = [sys.executable, "-c", script, cluster.address]
    result = subprocess.run(
        command, cwd=tmp_path, env=cluster.client_environment, capture_output=True, text=True, timeout=100
    )
    assert result.returncode == 2 and "Taxograft is not installed" in result.stderr, result.stderr


@pytest.mark.extended
def test_stages_reserve_gpus_on_the_node_that_declares_them(cluster, gpu_node, taxograft_on_nodes, tmp_path):
    command = [sys.executable, Path(__file__).with_name("declared_gpus.py"), cluster.address, tmp_path]
    environment = cluster.client_environment | {"PYTHONPATH": str(REPOSITORY_ROOT / "tests" / "support")}
    result = subprocess.run(
        command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=TIMEOUT_SECONDS
    )
    assert result.returncode == 0, result.stderr

    assignments = {}
    for file in tmp_path.glob("*.assignment"):
        stage, gpu_ids, is_on_gpu_node = json.loads(file.read_text())
        assignments.setdefault(stage, set()).add((tuple(gpu_ids), is_on_gpu_node))
    assert assignments["training"] == {((0,), True), ((1,), True)}
    assert assignments["embedding"] | assignments["scoring"] <= assignments["training"]
    assert {gpu_ids for gpu_ids, _ in assignments["loading"]} == {()}
