"""The stages that fine-tune the pair encoder.

`pair_encoder.py` imports transformers, which takes seconds, so it is imported only when these stages run.
"""

import math
from functools import partial

import numpy as np

from ...model.config import TrainingSettings
from ...model.training.spec import DatasetFutures, TrainingSpec
from ...relations.config import PairEncoderSettings
from ...relations.models.dataset import (
    RELATION_OBJECTIVE,
    PairPhrases,
    RelationBatch,
    RelationDataset,
    compute_logits,
)
from ...relations.predictor import PairEncoderWeights
from ..context import JobContext
from ..stages.training import run_fine_tuning_stage
from .training_inputs import RelationTrainingInputs


def train_pair_encoder(
    inputs: RelationTrainingInputs, context: JobContext
) -> tuple[PairEncoderWeights, np.ndarray]:
    """Return the exported pair encoder, and its logits, [validation_pair_count, relation_count]."""
    from ...relations.models.pair_encoder import PairEncoder, split_by_token_count

    settings, executor = inputs.config.pair_encoder, context.executor
    assert settings and inputs.pair_encoder_source, "the preset has no pair encoder"
    source = context.stage_encoder(inputs.pair_encoder_source)
    validation_phrases = PairPhrases.from_pairs(inputs.validation.pairs)

    def submit_datasets() -> DatasetFutures[RelationBatch[list[str]]]:
        training_phrases = PairPhrases.from_pairs(inputs.training.pairs)
        training_datasets = split_by_token_count(source, training_phrases, inputs.training_labels)
        return DatasetFutures(
            validation=executor.put_object(RelationDataset(validation_phrases, inputs.validation_labels)),
            training=[executor.put_object(dataset) for dataset in training_datasets],
        )

    spec = TrainingSpec(
        name=f"tuning-{inputs.id}",
        build_network=partial(PairEncoder, source, settings.frozen_share, len(inputs.relations)),
        objective=RELATION_OBJECTIVE,
        settings=_limit_example_count(settings, len(inputs.training.pairs)),
        seed=inputs.config.seed,
        one_worker_per_device=True,
    )
    network = run_fine_tuning_stage(context, spec, submit_datasets, preparation_title="Sorting pairs")
    with context.run_stage("Blending", "pairs") as stage:
        stage.item_count = len(validation_phrases)
        head_weights = {name: weight.cpu().numpy() for name, weight in network.head.state_dict().items()}
        export_directory = context.output_directory.work_directory / f"tuned-{inputs.id}"
        weights = PairEncoderWeights(network.export_encoder(source, export_directory), head_weights)
        # The export is rounded to bf16, and the ensemble weights must fit the logits that it produces.
        return weights, compute_logits(weights.load_network(), validation_phrases)


def _limit_example_count(settings: PairEncoderSettings, pair_count: int) -> TrainingSettings:
    """Return `settings.training` with its epochs and steps reduced to about `settings.max_examples` in total."""
    training = settings.training
    epochs = min(training.epochs, math.ceil(settings.max_examples / pair_count))
    max_steps = math.ceil(settings.max_examples / (epochs * training.batch_size))
    steps_per_epoch = min(max_steps, training.steps_per_epoch or max_steps)
    return training.model_copy(update={"epochs": epochs, "steps_per_epoch": steps_per_epoch})
