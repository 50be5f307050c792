"""Clusters in network namespaces: the Slurm script on two hosts, and an autoscaler that starts at zero workers."""

import json
import os
import secrets
import shlex
import subprocess
import sys
import time
from pathlib import Path

import pytest
from factories import REPOSITORY_ROOT, get_environment_without_ray
from network_namespaces import can_create_namespaces, start_two_hosts

from taxograft.distributed.loopback import configure_loopback

pytestmark = pytest.mark.extended

TIMEOUT_SECONDS = 600
TRAINING_JOB = """
import json, pathlib
from factories import TINY_TAXOENRICH_CONFIG
from taxograft.core.storage_path import StoragePath
from taxograft.distributed.connection import open_ray_executor
from taxograft.distributed.training.launcher import launch_training
from training_runs import make_training_run

with open_ray_executor(worker_count=2) as executor:
    print("connected", flush=True)
    run = make_training_run(TINY_TAXOENRICH_CONFIG, pathlib.Path.cwd(), epochs=1)
    state = launch_training(executor, run, StoragePath.from_uri("ray-train"), lambda *_: None)
    print(json.dumps([executor.node_count, executor.worker_count, state.is_finished]))
"""
AUTOSCALED_JOB = """
import json, ray
from taxograft import InputError
from taxograft.distributed.connection import open_ray_executor

def get_outcome(**options):
    try:
        with open_ray_executor("127.0.0.1:6379", **options) as executor:
            return [executor.worker_count, executor.gpu_count, executor.node_count]
    except InputError as error:
        return str(error)

requests = [{}, {"worker_count": 4}, {"worker_count": 2}, {"requires_gpu": True}, {}]
print(json.dumps([get_outcome(**options) for options in requests]))
"""


@pytest.fixture
def hosts(tmp_path, monkeypatch):
    if not can_create_namespaces():
        pytest.skip("needs root, unshare, nsenter and ip")
    monkeypatch.chdir(tmp_path)
    with start_two_hosts() as hosts:
        yield hosts


def write_slurm_programs(directory, first, second):
    """Write a `scontrol` that lists the hosts, an `srun` for the second, and a `taxograft` that only trains."""
    scripts = {
        "taxograft": shlex.join(["exec", sys.executable, "-c", TRAINING_JOB]),
        "scontrol": f"printf '%s\\n' {first.name} {second.name}",
        "srun": f'until [ "$1" = --nodelist ]; do shift; done; shift 2; exec {shlex.join(second.get_command())} "$@"',
    }
    for name, script in scripts.items():
        (directory / name).write_text(f"#!/bin/sh\n{script}\n")
        (directory / name).chmod(0o755)


def test_slurm_script_trains_on_two_hosts_whose_names_resolve_to_loopback(hosts, tmp_path):
    first, _ = hosts
    write_slurm_programs(tmp_path, *hosts)
    environment = get_environment_without_ray() | {
        "PATH": os.pathsep.join([str(tmp_path), str(Path(sys.executable).parent), os.environ["PATH"]]),
        "RAY_TMPDIR": str(first.scratch_directory),
        "PYTHONPATH": str(REPOSITORY_ROOT / "tests" / "support"),
        "SLURM_JOB_ID": "7",
        "SLURM_JOB_NODELIST": "first,second",
        "SLURM_CPUS_PER_TASK": "1",
        "SLURM_MEM_PER_CPU": "3000",
    }
    command = first.get_command("bash", REPOSITORY_ROOT / "cluster" / "slurm.sh")
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as job:
        assert job.stdout.readline() == "connected\n"
        processes = [process for host in hosts for process in host.list_processes("raylet")]
        raylet_options = [" ".join(process.cmdline()) for process in processes]
        output = job.stdout.read()
    assert job.returncode == 0 and json.loads(output) == [2, 2, True]
    for host, options in zip(hosts, raylet_options, strict=True):
        assert f"--node_ip_address={host.ip_address} " in options and "--max_worker_port=0 " in options
        assert f"--object_store_memory={900 * 2**20} " in options
        assert not list(host.local_directory.iterdir())


def test_autoscaler_adds_the_workers_that_a_job_requests(hosts, tmp_path):
    host, _ = hosts
    head_id = "f" * 51 + "0" * 5  # The fake provider expects it.
    node_types = {
        "ray.head.default": ({"CPU": 0}, 0),
        "cpu": ({"CPU": 1, "object_store_memory": 10**8}, 2),
        "gpu": ({"CPU": 1, "GPU": 1, "object_store_memory": 10**8}, 1),
    }
    config = {
        "cluster_name": "test",
        "max_workers": 3,
        "idle_timeout_minutes": 10,
        "head_node_type": "ray.head.default",
        "available_node_types": {
            name: {"resources": resources, "node_config": {}, "min_workers": 0, "max_workers": max_node_count}
            for name, (resources, max_node_count) in node_types.items()
        },
        "provider": {
            # The type "fake_multinode" reads a file of defaults that Ray's wheel lacks.
            "type": "external",
            "module": "ray.autoscaler._private.fake_multi_node.node_provider.FakeMultiNodeProvider",
            "launch_multiple": True,
            "use_node_id_as_ip": True,
            "disable_node_updaters": True,
            "disable_launch_config_check": True,
        },
        "cluster_synced_files": [],
        "file_mounts": {},
        **{f"{prefix}setup_commands": [] for prefix in ("", "head_", "worker_")},
        **{f"{node_kind}_start_ray_commands": [] for node_kind in ("head", "worker")},
    }
    (tmp_path / "autoscaler.json").write_text(json.dumps(config))
    head_environment = {
        "RAY_FAKE_CLUSTER": "1",
        "RAY_enable_autoscaler_v2": "1",
        "RAY_CLOUD_INSTANCE_ID": head_id,
        "RAY_OVERRIDE_NODE_ID_FOR_TESTING": head_id,
        "AUTOSCALER_UPDATE_INTERVAL_S": "1",
    }
    ray_command = Path(sys.executable).with_name("ray")
    # Ray's `AutoscalingCluster` is not used, since it calls `ray stop`.
    head_command = [ray_command, "start", "--head", "--block", "--num-cpus=0", "--include-dashboard=false"]
    head_command += ["--autoscaling-config=autoscaler.json"]
    with configure_loopback(secrets.token_hex(32)) as directory:
        environment = os.environ | {"HOME": str(directory), "RAY_TMPDIR": str(host.scratch_directory)}
        environment |= {"CUDA_VISIBLE_DEVICES": "9"}  # A GPU that Ray can declare, and torch cannot use.
        head = subprocess.Popen(host.get_command(*head_command), env=environment | head_environment)
        deadline = time.monotonic() + TIMEOUT_SECONDS
        status_command = host.get_command(ray_command, "status", "--address=127.0.0.1:6379")
        while (
            b"ray.head.default"
            not in subprocess.run(status_command, env=environment, capture_output=True).stdout
        ):
            assert head.poll() is None and time.monotonic() < deadline
        command = host.get_command(sys.executable, "-c", AUTOSCALED_JOB)
        job = subprocess.run(
            command, env=environment, capture_output=True, text=True, timeout=TIMEOUT_SECONDS
        )
    assert job.returncode == 0, job.stderr

    default, too_many, two_workers, required_gpu, optional_gpu = json.loads(job.stdout)
    assert "Cannot schedule 4 workers" in too_many
    assert (default, two_workers) == ([1, 0, 2], [2, 0, 3])
    assert "--device cuda needs a GPU that torch can use" in required_gpu
    assert optional_gpu == [3, 0, 4] and "Using only CPUs" in job.stderr
