"""Fails when a release of Ray or DeepSpeed changes a private API that `ray_compat` uses.

tests/integration/test_ray_executor.py tests those that need a running Ray.
"""

import inspect
import re
from importlib.util import find_spec
from pathlib import Path

import pytest
from factories import REPOSITORY_ROOT

from taxograft.cli.submission.job_bundle import list_package_files
from taxograft.distributed import ray_compat


def test_no_other_module_uses_a_private_ray_or_deepspeed_api():
    private_name = re.compile(r"\b(?:ray|deepspeed)[\w.]*(?:\.| import (?:\w+, )*)_\w")
    modules = [file for file in list_package_files(REPOSITORY_ROOT).values() if file.suffix == ".py"]
    assert [file.name for file in modules if private_name.search(file.read_text())] == ["ray_compat.py"]


def test_multi_node_mode_follows_the_environment_variable():
    assert not ray_compat.is_multi_node_mode_enabled()  # conftest.py sets it before Ray is imported.


def test_detect_cpu_count_returns_a_positive_count():
    assert ray_compat.detect_cpu_count() >= 1


def test_trainer_overrides_methods_that_ray_calls():
    from ray.train.torch import TorchTrainer

    trainer = ray_compat.create_torch_trainer(lambda: None)
    base_source = inspect.getsource(inspect.getmodule(TorchTrainer.fit))
    for name in "_register_sigint_handler", "_create_default_callbacks":
        override, original = getattr(type(trainer), name), getattr(TorchTrainer, name)
        assert list(inspect.signature(override).parameters) == list(inspect.signature(original).parameters)
        assert f"self.{name}(" in base_source


def test_trainer_omits_only_the_datasets_callback():
    from ray.train.torch import TorchTrainer

    trainer = ray_compat.create_torch_trainer(lambda: None)
    default_names = {type(callback).__name__ for callback in TorchTrainer._create_default_callbacks(trainer)}
    names = {type(callback).__name__ for callback in trainer._create_default_callbacks()}
    assert default_names - names == {"DatasetsCallback"}


@pytest.mark.parametrize("starts_process_group", [True, False])
def test_torch_backend_falls_back_to_rays_rendezvous(starts_process_group, monkeypatch):
    from ray.train.torch import TorchConfig

    fallback_calls = []
    monkeypatch.setattr(TorchConfig().backend_cls, "on_start", lambda *call: fallback_calls.append(call))
    config = ray_compat.create_torch_config(lambda worker_group: starts_process_group)
    config.backend_cls().on_start("worker group", config)
    assert len(fallback_calls) == (0 if starts_process_group else 1)


def test_worker_group_has_the_methods_of_the_protocol():
    from ray.train.v2._internal.execution.worker_group import WorkerGroup

    assert list(inspect.signature(WorkerGroup.execute).parameters)[1:] == ["fn", "fn_args", "fn_kwargs"]
    assert list(inspect.signature(WorkerGroup.execute_single).parameters)[1:3] == ["rank", "fn"]


def test_ray_exports_the_variables_that_deepspeed_reads():
    from ray.train.torch.config import _set_torch_distributed_env_vars

    assert not inspect.signature(_set_torch_distributed_env_vars).parameters
    source = inspect.getsource(_set_torch_distributed_env_vars)
    assert all(f'os.environ["{name}"]' in source for name in ("RANK", "LOCAL_RANK", "WORLD_SIZE"))


def test_startup_timeout_is_distinguished_from_other_timeouts():
    from ray.train.v2._internal.exceptions import WorkerGroupStartupTimeoutError

    assert ray_compat.is_worker_group_startup_timeout(WorkerGroupStartupTimeoutError(num_workers=2))
    assert not ray_compat.is_worker_group_startup_timeout(TimeoutError())


def test_deepspeed_consults_the_op_table_before_it_compiles():
    # The source is read because importing DeepSpeed takes seconds. The strace test checks that no compiler runs.
    source = Path(find_spec("deepspeed").origin).with_name("comm").joinpath("torch.py").read_text()
    assert "not deepspeed.ops.__compatible_ops__.get(builder.NAME, False)" in source


def test_zero_hooks_look_up_the_method_that_is_intercepted():
    source = (
        Path(find_spec("deepspeed").origin).with_name("runtime").joinpath("zero/stage_1_and_2.py").read_text()
    )
    assert "def process_gradients(self, param, i):" in source
    assert source.count("self.process_gradients(param, i)") == 1
