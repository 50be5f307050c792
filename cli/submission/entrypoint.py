"""The program that a submitted job runs on the cluster, in the extracted `JobBundle`."""

from pathlib import Path
from typing import cast

from typer.core import TyperGroup
from typer.main import get_command

from ...distributed.connection import open_ray_executor
from ...distributed.shared_storage import verify_probe_file
from ..app import app
from ..exit_status import exit_on_error
from ..path_role import PathRole
from .job_request import REQUEST_FILE, JobRequest


def run_job(request: JobRequest) -> None:
    """Verify that every node can access the output, then run the command."""
    command = request.parse_command(cast(TyperGroup, get_command(app)))
    probe_directory = command.get_probe_directory()
    with open_ray_executor(uses_gpus=False) as executor:
        if probe_directory and request.probe_file_name:
            probe_file = probe_directory / request.probe_file_name
            output = command.find_path(PathRole.OUTPUT_DIRECTORY) or command.find_path(PathRole.OUTPUT_FILE)
            verify_probe_file(executor, probe_file, str(output))
            probe_file.remove()  # This signals to the client that the check has passed.
        command.run_command()


if __name__ == "__main__":
    with exit_on_error():
        run_job(JobRequest.from_json(Path(REQUEST_FILE).read_text()))
