"""A client for a cluster's Jobs API. Ray's SDK reads the token from the environment and sends it only as a header."""

import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

from ...core.environment import override_environment
from ...core.errors import InputError, JobError

if TYPE_CHECKING:
    from ray.job_submission import JobDetails

_ENTRYPOINT = f"exec python -m {__package__}.entrypoint"
_POLL_INTERVAL_SECONDS = 0.5


class JobClient:
    """Submits, inspects and stops jobs at the dashboard URL `address`."""

    def __init__(self, address: str) -> None:
        if not find_spec("aiohttp_cors"):
            raise InputError(
                "Ray's Jobs API client is not installed. Install Taxograft with its `cluster` extra."
            )
        from ray.exceptions import AuthenticationError
        from ray.job_submission import JobSubmissionClient

        logging.getLogger("ray.dashboard.modules.dashboard_sdk").setLevel(logging.ERROR)
        self.address = address if "://" in address else f"http://{address}"
        try:
            # Ray gives an address in the environment precedence over its argument.
            with override_environment({"RAY_API_SERVER_ADDRESS": self.address}):
                self._client = JobSubmissionClient(self.address)
        except AuthenticationError:
            raise InputError(
                f"The cluster at {self.address} needs its token. Set RAY_AUTH_TOKEN, or RAY_AUTH_TOKEN_PATH to a "
                "file that holds it. For a cluster without authentication, set RAY_AUTH_MODE=disabled."
            ) from None
        except OSError, RuntimeError, ValueError:
            raise InputError(
                f"No Ray Jobs API responds at {self.address}. Pass the dashboard's address, usually on port 8265."
            ) from None

    def start_job(self, bundle_file: Path) -> str:
        """Upload a `JobBundle` archive, start its command, and return the job id."""
        with self._translate_errors("the new job"):
            runtime_env = {"working_dir": str(bundle_file)}
            return str(self._client.submit_job(entrypoint=_ENTRYPOINT, runtime_env=runtime_env))

    def get_details(self, job_id: str) -> JobDetails:
        """Return the job's status, message and exit code."""
        with self._translate_errors(job_id):
            return self._client.get_job_info(job_id)

    def get_log(self, job_id: str) -> str:
        """Return the command's output so far, without Ray's preamble."""
        with self._translate_errors(job_id):
            return str(self._client.get_job_logs(job_id)).partition(f"{_ENTRYPOINT}\n")[2]

    def stop_job(self, job_id: str) -> None:
        """Stop the job, and wait until it has terminated."""
        with self._translate_errors(job_id):
            self._client.stop_job(job_id)
        while not self.get_details(job_id).status.is_terminal():
            time.sleep(_POLL_INTERVAL_SECONDS)

    def follow_log(
        self, job_id: str, stream: TextIO, should_detach: Callable[[], bool] = lambda: False
    ) -> int:
        """Copy the log to `stream` as it grows. Return the job's exit status, or 0 once `should_detach()` is true."""
        printed_length = 0
        while True:
            # Read first, so that a failure before this point is still reported.
            is_detaching = should_detach()
            details = self.get_details(job_id)
            log = self.get_log(job_id) if details.status != "PENDING" else ""
            print(log[printed_length:], end="", file=stream, flush=True)
            printed_length = max(printed_length, len(log))
            if details.status.is_terminal():
                return _report_exit_status(job_id, details)
            if is_detaching:
                return 0
            time.sleep(_POLL_INTERVAL_SECONDS)

    @contextmanager
    def _translate_errors(self, job_label: str) -> Iterator[None]:
        try:
            yield
        except (OSError, RuntimeError) as error:
            if "status code 404" in str(error):
                raise InputError(f"The cluster at {self.address} has no job {job_label}.") from None
            cause = str(error).strip().splitlines()[-1]
            raise JobError(
                f"A request to {self.address} failed for {job_label}, which may still be running: {cause}"
            ) from None


def _report_exit_status(job_id: str, details: JobDetails) -> int:
    """Return a terminated job's exit status. If the command could not print the cause itself, print it."""
    if details.status == "SUCCEEDED":
        return 0
    if (details.driver_exit_code or 0) > 0:
        return int(details.driver_exit_code)
    cause = "was stopped" if details.status == "STOPPED" else f"failed: {details.message.splitlines()[0]}"
    print(f"The job {job_id} {cause}", file=sys.stderr)
    return 1
