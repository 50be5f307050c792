"""`taxograft submit`: uploads a command, and follows its job."""

import sys
import tempfile
from contextlib import nullcontext
from pathlib import Path

from typer.core import TyperGroup

from ...distributed.shared_storage import create_probe_file
from ...jobs.output_directory import validate_output_directory
from ..path_role import PathRole
from .client import JobClient
from .job_bundle import JobBundle


def submit_job(root_command: TyperGroup, arguments: list[str], address: str, detach: bool) -> int:
    """Run the command line `arguments` on the cluster at `address`, and return the job's exit status.

    With `detach`, wait only until the job has verified that every node can access the output.
    """
    bundle = JobBundle(root_command, arguments)
    client = JobClient(address)
    for user_path in bundle.oversized_inputs:
        print(f"{user_path} is too large to upload. The job will read it at the same path.", file=sys.stderr)
    command = bundle.request.parse_command(root_command)
    if output_directory := command.find_path(PathRole.OUTPUT_DIRECTORY):
        validate_output_directory(output_directory, command.get_owner_name())

    probe_directory = command.get_probe_directory()
    with create_probe_file(probe_directory) if probe_directory else nullcontext() as probe_file:
        bundle.request.probe_file_name = probe_file.name if probe_file else None
        job_id = _upload_bundle(client, bundle)

        def should_detach() -> bool:
            return detach and not (probe_file and probe_file.exists())  # The job removes the probe file.

        try:
            print(f"Started the job {job_id}", file=sys.stderr)
            exit_status = client.follow_log(job_id, sys.stderr if detach else sys.stdout, should_detach)
        except KeyboardInterrupt:
            client.stop_job(job_id)
            print(f"Stopped the job {job_id}", file=sys.stderr)
            raise
    if detach and exit_status == 0:
        print(job_id)
    return exit_status


def _upload_bundle(client: JobClient, bundle: JobBundle) -> str:
    with tempfile.TemporaryDirectory() as temporary_directory:
        archive_file = Path(temporary_directory, "job.zip")
        bundle.write_archive(archive_file)
        return client.start_job(archive_file)
