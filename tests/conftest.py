"""Fixtures that all test tiers share, and the order in which test modules run."""

import os
import shutil
import signal

import pytest
from factories import CATALOG, NEW_CATEGORIES, QUICK_CONFIG, SMALL_ENCODER
from filelock import FileLock
from hypothesis import settings
from servers import start_s3_server

import taxograft
from taxograft.distributed.connection import open_ray_executor
from taxograft.model.text.encoder_source import EncoderSource

# Ray reads this once, when a test module imports it.
os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
# A background job ignores SIGINT, and the commands that the tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
settings.register_profile("quick", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("quick")


def pytest_collection_modifyitems(items):
    """Run the modules marked `slow` first, so that the test processes finish at about the same time."""
    items.sort(key=lambda item: item.get_closest_marker("slow") is None)


@pytest.fixture(scope="session")
def ray_executor():
    """One private Ray for all tests of a process. Commands that are called with `workers` join it."""
    with open_ray_executor() as executor:
        yield executor


@pytest.fixture(scope="session")
def s3_environment(tmp_path_factory):
    """The environment variables of an S3 server on loopback."""
    if not shutil.which("weed") and not os.environ.get("CI"):
        pytest.skip("needs SeaweedFS's weed")
    with start_s3_server(tmp_path_factory.mktemp("s3")) as environment:
        yield environment


@pytest.fixture(scope="session")
def encoder_source():
    return EncoderSource.from_name(SMALL_ENCODER)


@pytest.fixture(scope="session")
def completed_output(tmp_path_factory):
    """The output directory of `complete` on the example catalog. All processes share it, so it is read-only."""
    process_directory = tmp_path_factory.getbasetemp()
    shared_directory = process_directory.parent if "PYTEST_XDIST_WORKER" in os.environ else process_directory
    output_directory = shared_directory / "completed"
    with FileLock(output_directory.with_suffix(".lock")):
        if not (output_directory / "run.json").exists():
            taxograft.complete(CATALOG, NEW_CATEGORIES, output_directory, config=QUICK_CONFIG)
    return output_directory


@pytest.fixture
def embedding_cache_directory(completed_output, tmp_path_factory):
    """A writable cache that has the example catalog's embeddings."""
    return shutil.copytree(
        completed_output / ".taxograft" / "cache", tmp_path_factory.mktemp("cache"), dirs_exist_ok=True
    )
