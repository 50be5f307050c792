"""Converts errors to a one-line message and an exit status."""

import atexit
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from ..core.errors import InputError, JobError

_JOB_ERROR_STATUS = 1
_INPUT_ERROR_STATUS = 2
_INTERRUPTED_STATUS = 130


@contextmanager
def exit_on_error() -> Iterator[None]:
    """Run a command, and exit without a traceback after an expected error, Ctrl-C or SIGTERM."""
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that SIGTERM also shuts Ray down.
    try:
        yield
    except (InputError, JobError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(_INPUT_ERROR_STATUS if isinstance(error, InputError) else _JOB_ERROR_STATUS)
    except KeyboardInterrupt:
        sys.exit(_INTERRUPTED_STATUS)


@contextmanager
def skip_interpreter_teardown() -> Iterator[None]:
    """End the process with the block's exit status, as soon as the exit handlers that it registers have run.

    Destroying torch's modules takes a second, and Triton prints a leak report if they are frozen instead.
    """
    exit_status = _JOB_ERROR_STATUS

    @atexit.register  # Handlers run in reverse order, so this one runs after those of the block.
    def exit_process() -> None:
        for stream in (sys.stdout, sys.stderr):
            with suppress(OSError):  # The reader of a pipe may have exited.
                stream.flush()
        os._exit(exit_status)

    try:
        yield
        exit_status = 0
    except SystemExit as request:
        exit_status = request.code if isinstance(request.code, int) else int(request.code is not None)
        raise
