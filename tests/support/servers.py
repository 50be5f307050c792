"""Real servers on loopback."""

import json
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager, suppress

from pyarrow import fs

from taxograft.core.environment import override_environment
from taxograft.core.storage_path import StoragePath

ADMIN_CREDENTIALS = {"AWS_ACCESS_KEY_ID": "user", "AWS_SECRET_ACCESS_KEY": "user-secret"}
NODE_CREDENTIALS = {"AWS_ACCESS_KEY_ID": "nodes", "AWS_SECRET_ACCESS_KEY": "nodes-secret"}
"""These grant access to the bucket `shared`, and not to `private`."""

_STARTUP_TIMEOUT_SECONDS = 60


@contextmanager
def start_s3_server(directory):
    """Run SeaweedFS in `directory`. Set and yield the environment variables that point pyarrow at it."""
    port_flags = [
        f"-{service}.port{protocol}"
        for service in ("master", "volume", "filer", "s3")
        for protocol in ("", ".grpc")
    ]
    ports = dict(zip(port_flags, find_free_ports(len(port_flags))))
    identities = [
        _build_identity(ADMIN_CREDENTIALS, ["Admin"]),
        _build_identity(NODE_CREDENTIALS, ["Read:shared", "Write:shared", "List:shared"]),
    ]
    (directory / "s3.json").write_text(json.dumps({"identities": identities}))
    command = [
        *("weed", "server", "-s3", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false"),
        *(f"-dir={directory}", f"-s3.config={directory}/s3.json", "-s3.port.iceberg=0"),
        *("-master.electionTimeout=1s", "-master.volumeSizeLimitMB=256"),
        *("-volume.max=64", "-volume.minFreeSpace=100MiB"),
        *(f"{flag}={port}" for flag, port in ports.items()),
    ]
    environment = ADMIN_CREDENTIALS | {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{ports['-s3.port']}",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    with (
        (directory / "log").open("w") as log,
        subprocess.Popen(command, stdout=log, stderr=log, cwd=directory) as server,
    ):
        try:
            with override_environment(environment):
                _wait_for_port(ports["-s3.port"], server)
                filesystem = fs.S3FileSystem(
                    endpoint_override=environment["AWS_ENDPOINT_URL"], allow_bucket_creation=True
                )
                filesystem.create_dir("shared")
                filesystem.create_dir("private")
                for _ in range(2):  # A new server stalls for seconds on its first writes.
                    StoragePath.from_uri("s3://shared/warm-up").write_bytes(b"warm-up")
                yield environment
        finally:
            server.kill()


def find_free_ports(port_count):
    """Return distinct loopback ports that are not in use."""
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(port_count)]
        return [server.getsockname()[1] for server in sockets]


def _build_identity(credentials, actions):
    access_key = credentials["AWS_ACCESS_KEY_ID"]
    return {
        "name": access_key,
        "credentials": [{"accessKey": access_key, "secretKey": credentials["AWS_SECRET_ACCESS_KEY"]}],
        "actions": actions,
    }


def _wait_for_port(port, server):
    deadline = time.monotonic() + _STARTUP_TIMEOUT_SECONDS
    while time.monotonic() < deadline and server.poll() is None:
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return
        time.sleep(0.1)
    raise TimeoutError(f"The S3 server did not listen on port {port}")
