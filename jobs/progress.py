"""Prints progress and warnings to standard error, and results to standard output."""

from collections.abc import Iterator
from contextlib import contextmanager
from time import perf_counter

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from ..core.executor import ProgressCallback
from .terminal_text import escape_terminal_text

_LOG_INTERVAL_SECONDS = 30


class ProgressReporter:
    """A job's console output. With `quiet` it prints nothing."""

    def __init__(self, quiet: bool = False) -> None:
        self.stderr = Console(stderr=True, quiet=quiet, highlight=False, soft_wrap=True)
        self.stdout = Console(quiet=quiet, highlight=False)

    def log_info(self, message: str) -> None:
        """Print `message` to standard error."""
        self.stderr.print(escape_terminal_text(message))

    def log_warning(self, message: str) -> None:
        """Print `message` to standard error as a warning."""
        self.stderr.print(escape_terminal_text(f"Warning: {message}", "yellow"))

    def print_result(self, line: str) -> None:
        """Print `line` to standard output without wrapping it, so that a path in it can be copied."""
        self.stdout.print(escape_terminal_text(line), soft_wrap=True)

    @contextmanager
    def track_stage(self, title: str) -> Iterator[ProgressCallback]:
        """Yield the callback for a stage's progress, and print the stage's duration at the end.

        A terminal shows a bar with the remaining time. A log gets a line every `_LOG_INTERVAL_SECONDS` instead.
        """
        is_terminal = self.stderr.is_terminal
        progress_bar = Progress(
            TextColumn("{task.description:<22}"),
            BarColumn(),
            TaskProgressColumn(),
            TimeRemainingColumn(),
            TextColumn("{task.fields[message]}"),
            console=self.stderr,
            transient=True,
            disable=not is_terminal,
            speed_estimate_period=120,
        )
        task_id = progress_bar.add_task(title, total=None, message="")
        start_time = perf_counter()

        # The rate is measured from the first nonzero report, which excludes the workers' long start-up.
        first_completed = first_report_time = last_log_time = 0.0

        def report_progress(completed: float, total: float, message: str) -> None:
            nonlocal first_completed, first_report_time, last_log_time
            progress_bar.update(task_id, completed=completed, total=total, message=message)
            if is_terminal:
                return
            now = perf_counter()
            if not first_completed:
                first_completed, first_report_time, last_log_time = completed, now, now
            elif completed > first_completed and now > last_log_time + _LOG_INTERVAL_SECONDS:
                last_log_time = now
                rate = (completed - first_completed) / (now - first_report_time)
                remaining_seconds = (total - completed) / rate
                self.log_info(f"{title}: {completed / total:.0%}, {remaining_seconds:,.0f} s left. {message}")

        with progress_bar:
            yield report_progress
        self.log_info(f"{title:<22} {perf_counter() - start_time:6.1f} s")
