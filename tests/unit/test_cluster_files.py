import re
import shlex
import tomllib
from importlib.metadata import version

import yaml
from factories import REPOSITORY_ROOT
from typer.main import get_command

from taxograft.cli.app import app
from taxograft.cli.submission.job_bundle import list_package_files
from taxograft.cli.submission.parsed_command import ParsedCommand
from taxograft.model.config import MULTILINGUAL_ENCODER, make_config
from taxograft.model.reranker.budget import apply_device_budget

CLUSTER_DIRECTORY = REPOSITORY_ROOT / "cluster"
DOCKERFILE = (CLUSTER_DIRECTORY / "Dockerfile").read_text()
IMAGE_TAG = f"taxograft:{version('taxograft')}"


def test_ray_job_has_a_valid_command_and_the_current_versions():
    spec = yaml.safe_load((CLUSTER_DIRECTORY / "rayjob.yaml").read_text())["spec"]
    program, *arguments = shlex.split(spec["entrypoint"])
    assert program == "taxograft"
    assert ParsedCommand.from_arguments(get_command(app), arguments).context.params["out"].startswith("s3://")

    cluster = spec["rayClusterSpec"]
    locked_packages = tomllib.loads((REPOSITORY_ROOT / "uv.lock").read_text())["package"]
    assert [package["version"] for package in locked_packages if package["name"] == "ray"] == [
        cluster["rayVersion"]
    ]
    groups = [cluster["headGroupSpec"], *cluster["workerGroupSpecs"]]
    assert {group["template"]["spec"]["containers"][0]["image"] for group in groups} == {IMAGE_TAG}


def test_ray_job_scales_from_zero_and_does_not_retry_invalid_input():
    spec = yaml.safe_load((CLUSTER_DIRECTORY / "rayjob.yaml").read_text())["spec"]
    cluster = spec["rayClusterSpec"]
    assert spec["backoffLimit"] == 0
    # Only version 2 reports that it cannot add the nodes for --workers.
    assert cluster["enableInTreeAutoscaling"] and cluster["autoscalerOptions"]["version"] == "v2"
    assert {group["minReplicas"] for group in cluster["workerGroupSpecs"]} == {0}


def test_dockerfile_has_the_current_versions():
    python_version = (REPOSITORY_ROOT / ".python-version").read_text().strip()
    assert f"\nFROM python:{python_version}-" in DOCKERFILE
    assert IMAGE_TAG in DOCKERFILE


def test_dockerfile_meets_kubernetes_requirements():
    assert re.search(r"^USER [1-9]\d*$", DOCKERFILE, re.MULTILINE)
    assert re.search(r"^ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64$", DOCKERFILE, re.MULTILINE)


def test_dockerfile_downloads_the_encoders_that_are_selected_by_default():
    config = apply_device_budget(make_config("best"), has_gpu=False)
    [encoder_names] = re.findall(r'^ARG ENCODERS="(.*)"$', DOCKERFILE.replace("\\\n", ""), re.MULTILINE)
    assert set(encoder_names.split()) == {config.encoder, config.tuning.cross_encoder, MULTILINGUAL_ENCODER}


def test_docker_build_context_is_the_package_and_its_build_files():
    patterns = (CLUSTER_DIRECTORY / "Dockerfile.dockerignore").read_text().splitlines()
    included_names = {pattern.removeprefix("!") for pattern in patterns if pattern.startswith("!")}
    package_names = {name.split("/")[1] for name in list_package_files(REPOSITORY_ROOT)}
    assert included_names == package_names | {"LICENSE", "README.md", "pyproject.toml", "uv.lock"}
