"""The `submit` and `job` commands. They import their implementation lazily, so that `--help` is fast."""

import sys
from typing import TYPE_CHECKING, Annotated, cast

import typer
from typer import Argument, Option
from typer.core import TyperGroup

if TYPE_CHECKING:
    from .client import JobClient

job_app = typer.Typer(help="Inspect or stop a submitted job.", no_args_is_help=True)

AddressOption = Annotated[
    str, Option(metavar="URL", help="The cluster's dashboard, such as http://127.0.0.1:8265.")
]
JobIdArgument = Annotated[str, Argument(metavar="JOB", help="The id that submit printed.")]


def submit_command(
    context: typer.Context,
    command: Annotated[list[str], Argument(metavar="-- COMMAND ...", help="Such as: complete ... --out DIR")],
    address: AddressOption,
    detach: Annotated[bool, Option("--detach", help="Print the job's id and leave it running.")] = False,
) -> None:
    """Run a command as a job on a Ray cluster, and show its log."""
    from .submit import submit_job

    root_command = cast(TyperGroup, context.find_root().command)
    raise typer.Exit(submit_job(root_command, command, address, detach))


@job_app.command("status")
def print_status(job_id: JobIdArgument, address: AddressOption) -> None:
    """Print pending, running, succeeded, failed or stopped."""
    print(_create_client(address).get_details(job_id).status.value.lower())


@job_app.command("logs")
def print_log(
    job_id: JobIdArgument,
    address: AddressOption,
    follow: Annotated[
        bool, Option("--follow", help="Wait until the job terminates, and exit with its status.")
    ] = False,
) -> None:
    """Print the job's output."""
    client = _create_client(address)
    if follow:
        raise typer.Exit(client.follow_log(job_id, sys.stdout))
    print(client.get_log(job_id), end="")


@job_app.command("stop")
def stop_job(job_id: JobIdArgument, address: AddressOption) -> None:
    """Stop the job. Submitting the same command again resumes it."""
    _create_client(address).stop_job(job_id)


def _create_client(address: str) -> JobClient:
    from .client import JobClient

    return JobClient(address)
