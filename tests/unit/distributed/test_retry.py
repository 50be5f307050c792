import pytest
from ray.train import WorkerGroupError

from taxograft import JobError
from taxograft.distributed.retry import MAX_RETRIES, RetryBudget


def test_retry_budget_raises_after_max_consecutive_failures():
    retry_budget = RetryBudget("embedding")
    for _ in range(3):
        retry_budget.reset_failure_count()
        for _ in range(MAX_RETRIES):
            retry_budget.record_failure(ValueError("bad batch"))
    with pytest.raises(JobError, match="4 times in a row in embedding with ValueError: bad batch"):
        retry_budget.record_failure(ValueError("bad batch"))


def test_retry_budget_reports_root_cause_instead_of_peer_connection_errors():
    worker_errors = {0: RuntimeError("Connection closed by peer"), 1: JobError("The loss is not finite.")}
    with pytest.raises(JobError, match=r"^The loss is not finite"):
        RetryBudget("training").record_failure(WorkerGroupError("", worker_errors))
