"""Small training runs, and a `Trainer` in this process."""

import sys
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from factories import DIMENSION, make_embedding_table, make_random_taxonomy

from taxograft.core.artifact_store import ArtifactStore
from taxograft.core.environment import override_environment
from taxograft.core.executor import CompletedFuture
from taxograft.core.storage_path import StoragePath
from taxograft.distributed.training.checkpoint import Checkpoint
from taxograft.distributed.training.deepspeed_engine import DeepSpeedEngine
from taxograft.distributed.training.engine import LocalEngine
from taxograft.distributed.training.trainer import Trainer, TrainingRun
from taxograft.model.completion_model import build_model_spec
from taxograft.model.training.spec import DatasetFutures, TrainingResult, TrainingSpec
from taxograft.taxonomy.holdout import build_holdout_split

VALIDATION_QUERY_COUNT = 7


def make_training_run(config, directory, **setting_overrides):
    """Return a run of two epochs with five steps each, which stores its files in `directory`.

    17 examples in batches of 8 leave one of two workers idle in a step. 7 validation queries split unevenly too.
    """
    model_spec, taxonomy = build_model_spec(config), make_random_taxonomy(70, 0)
    node_ranges = [(0, 17), (17, 33), (33, 33 + VALIDATION_QUERY_COUNT)]
    splits = [build_holdout_split(taxonomy, np.arange(*node_range)) for node_range in node_ranges]
    embeddings = make_embedding_table(model_spec, taxonomy, *(split.taxonomy for split in splits))
    *training, validation = (CompletedFuture(model_spec.build_dataset(split, embeddings)) for split in splits)
    settings = {"epochs": 2, "batch_size": 8, "learning_rate": 3e-3} | setting_overrides
    spec = TrainingSpec(
        name="test",
        build_network=partial(model_spec.build_network, DIMENSION),
        objective=model_spec.objective,
        settings=config.training.model_copy(update=settings),
        seed=0,
    )
    root = StoragePath.from_uri(directory)
    checkpoint = Checkpoint(ArtifactStore(root).get_artifact("checkpoints", spec.name))
    return TrainingRun(spec, DatasetFutures(validation, training), checkpoint, root / "tensorboard")


def add_batch_hook(run, hook):
    """Return `run` with `hook(epoch)` called on the worker before each training batch is built."""

    class HookedDataset:  # A local class is pickled by value, so workers need not import this module.
        def __init__(self, dataset):
            self.dataset = dataset

        def __len__(self):
            return len(self.dataset)

        def get_batch(self, rows, epoch):
            hook(epoch)
            return self.dataset.get_batch(rows, epoch)

    training = [CompletedFuture(HookedDataset(future.get_result())) for future in run.datasets.training]
    return replace(run, datasets=replace(run.datasets, training=training))


def train_in_process(run):
    """Run a `Trainer` with the engine of a small job, and return the result."""
    Trainer(run, LocalEngine, torch.device("cpu"), lambda *_: None).run_epochs()
    return read_training_result(run)


def train_with_deepspeed(run):
    """Run a `Trainer` as the only rank of a process group, and return the result."""
    environment = {"LOCAL_RANK": "0", "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    with override_environment(environment):
        # The group is never destroyed, because DeepSpeed keeps references to it.
        if not torch.distributed.is_initialized():
            torch.distributed.init_process_group(
                "gloo", store=torch.distributed.HashStore(), rank=0, world_size=1
            )
        Trainer(run, DeepSpeedEngine, torch.device("cpu"), lambda *_: None).run_epochs()
    return read_training_result(run)


def read_training_result(run):
    """Return the result in the checkpoint of `run`."""
    state = run.checkpoint.read_state(run.spec.settings)
    assert state.is_finished
    return TrainingResult(run.checkpoint.read_tensors("best_weights"), state.validation_errors)
