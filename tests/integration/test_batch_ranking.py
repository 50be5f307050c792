from dataclasses import replace

import pyarrow as pa
import pytest
from ranking_jobs import BLOCK, EMBEDDINGS, MODEL

from taxograft.core.executor import LocalExecutor
from taxograft.distributed.suggestion import SuggestionPipeline
from taxograft.model.batch_ranker.weights import load_pretrained_weights
from taxograft.model.feedback import DecidedPosition, Feedback, QueryDecision
from taxograft.model.placement import Placement


def test_batch_ranker_with_feedback_gives_the_same_suggestions_on_ray(ray_executor):
    ids = MODEL.taxonomy.concepts.ids
    decisions = [
        QueryDecision((DecidedPosition(ids[row]),), (DecidedPosition(ids[-1]),)) for row in range(12)
    ]
    model = replace(
        MODEL,
        load_embeddings=lambda embeddings=EMBEDDINGS: embeddings,
        batch_weights=load_pretrained_weights(),
        feedback=Feedback(BLOCK.concepts.take_rows(range(12)), decisions, EMBEDDINGS),
    )

    def compute_suggestions(executor, queries_per_task):
        pipeline = SuggestionPipeline(executor, model, Placement())
        pipeline.job.queries_per_task = queries_per_task
        results = pipeline.iter_suggestions(pipeline.job.split_block(BLOCK), len(BLOCK.concepts), 5)
        return pa.concat_tables(table for _, table in results).to_pydict()

    expected, actual = compute_suggestions(LocalExecutor(), 40), compute_suggestions(ray_executor, 16)
    for column in ("parent_id", "child_id", "new_parent_id"):
        assert actual[column] == expected[column]
    assert actual["confidence"] == pytest.approx(expected["confidence"], abs=1e-3)
