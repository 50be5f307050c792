"""Decides which worker failures are retried, and translates the others into errors for the user."""

import errno

from ..core.errors import InputError, JobError

MAX_RETRIES = 3
"""The limit on consecutive retries, with no progress between them."""

_STORAGE_FULL_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_MAX_DETAIL_LENGTH = 600


def get_root_cause(error: BaseException) -> BaseException:
    """Return the exception that a worker raised, unwrapped from Ray's errors.

    When one worker of a group fails, the others fail with connection errors, so a non-retryable cause is preferred.
    """
    if worker_errors := list(getattr(error, "worker_failures", {}).values()):
        return max(map(get_root_cause, worker_errors), key=is_non_retryable)
    wrapped = getattr(error, "cause", None) or getattr(error, "controller_failure", None)
    return get_root_cause(wrapped) if isinstance(wrapped, BaseException) else error


def is_non_retryable(cause: BaseException) -> bool:
    """Return whether a retry would fail with the same `cause`."""
    return isinstance(cause, InputError | JobError) or getattr(cause, "errno", None) in _STORAGE_FULL_ERRNOS


def is_caused_by_out_of_memory(error: BaseException) -> bool:
    """Return whether an allocation failed, or Ray's memory monitor killed the worker."""
    from ..model.device import is_out_of_memory

    cause = get_root_cause(error)
    # Ray's exception is matched by name, so that in-process jobs do not import Ray.
    return is_out_of_memory(cause) or type(cause).__name__ == "OutOfMemoryError"


def to_user_error(error: BaseException, context: str = "") -> InputError | JobError:
    """Return the root cause of `error` as a one-line error. `context` is a phrase such as "in embedding"."""
    cause = get_root_cause(error)
    if isinstance(cause, InputError | JobError):
        return cause
    summary = f"A worker failed {context}".strip()
    detail = " ".join(str(cause).split())[:_MAX_DETAIL_LENGTH]
    return JobError(f"{summary} with {type(cause).__name__}: {detail}")


class RetryBudget:
    """Counts the consecutive failures of the stage `stage_name`."""

    def __init__(self, stage_name: str) -> None:
        self.stage_name = stage_name
        self.failure_count = 0

    def reset_failure_count(self) -> None:
        """Record that the stage has made progress."""
        self.failure_count = 0

    def record_failure(self, error: Exception) -> None:
        """Count `error`, and raise its user error if it is non-retryable or `MAX_RETRIES` is exceeded."""
        self.failure_count += 1
        if is_non_retryable(get_root_cause(error)):
            raise to_user_error(error, f"in {self.stage_name}") from error
        if self.failure_count > MAX_RETRIES:
            raise to_user_error(error, f"{self.failure_count} times in a row in {self.stage_name}") from error
