"""Hosts that are Linux namespaces. They are connected only to each other, and have no route out."""

import subprocess
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil


@dataclass
class Host:
    name: str
    ip_address: str
    pid: int
    """A process that keeps the namespaces alive."""
    local_directory: Path
    """What this host sees at `scratch_directory`."""
    scratch_directory: Path

    def get_command(self, *arguments):
        """Return the command that runs `arguments` on this host, in the caller's working directory."""
        return [
            "nsenter",
            f"--target={self.pid}",
            "--net",
            "--uts",
            "--mount",
            "--wd=.",
            *map(str, arguments),
        ]

    def run_script(self, script):
        subprocess.run(self.get_command("sh", "-ec", script), check=True)

    def list_processes(self, name=None):
        namespace = Path(f"/proc/{self.pid}/ns/net").readlink()
        processes = []
        for process in psutil.process_iter():
            with suppress(OSError, psutil.NoSuchProcess):
                if Path(f"/proc/{process.pid}/ns/net").readlink() == namespace and name in (
                    None,
                    process.name(),
                ):
                    processes.append(process)
        return processes


def can_create_namespaces():
    """Return whether this user may create namespaces, and has the programs for it."""
    command = "unshare --net --uts --mount nsenter --version && ip -Version"
    return subprocess.run(command, shell=True, capture_output=True).returncode == 0


@contextmanager
def start_two_hosts():
    """Yield two hosts that a veth pair connects. On exit, kill their processes, which deletes the namespaces."""
    ip_addresses = {"first": "10.213.0.1", "second": "10.213.0.2"}
    with ExitStack() as stack:
        # The paths of Ray's sockets would be too long in pytest's directory.
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp", prefix="")))
        first, second = (
            stack.enter_context(_start_host(name, ip_addresses, directory)) for name in ip_addresses
        )
        first.run_script(f"ip link add eth0 type veth peer name eth0 netns {second.pid}")
        for host in first, second:
            host.run_script(f"ip address add {host.ip_address}/24 dev eth0; ip link set eth0 up")
        yield first, second


@contextmanager
def _start_host(name, ip_addresses, directory):
    local_directory, scratch_directory = directory / name, directory / "s"
    local_directory.mkdir()
    scratch_directory.mkdir(exist_ok=True)
    # As in Debian's /etc/hosts, the host's own name has the address 127.0.1.1.
    addresses = {"localhost": "127.0.0.1"} | ip_addresses | {name: "127.0.1.1"}
    hosts_file = directory / f"{name}.hosts"
    hosts_file.write_text("".join(f"{address} {host_name}\n" for host_name, address in addresses.items()))
    command = ["unshare", "--net", "--uts", "--mount", "sh", "-c", "echo started; exec cat"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline() == b"started\n"
        host = Host(name, ip_addresses[name], holder.pid, local_directory, scratch_directory)
        try:
            host.run_script(
                f"hostname {name}; ip link set lo up; mount --bind {hosts_file} /etc/hosts; "
                f"mount --bind /dev/null /etc/resolv.conf; mount --bind {local_directory} {scratch_directory}"
            )
            yield host
        finally:
            for process in host.list_processes():
                with suppress(psutil.NoSuchProcess):
                    process.kill()
