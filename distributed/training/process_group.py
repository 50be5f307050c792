"""Starts the torch process group of Ray Train workers.

Workers that share a node use a file as the rendezvous, since torch's TCP store listens on every interface and makes
DNS queries about its peers, even on loopback.
"""

import os
import uuid
from pathlib import Path

import psutil
import ray.train.torch
import torch.distributed

from ...model.device import get_default_device
from ..ray_compat import WorkerGroup, get_session_directory, set_torch_distributed_environment


def start_single_node_process_group(worker_group: WorkerGroup) -> bool:
    """Start the process group and return True, or return False if the workers are on several nodes.

    In both cases, each worker's Gloo is first bound to the network interface that Ray uses.
    """
    worker_group.execute(_select_gloo_interface)
    directory, address = worker_group.execute_single(0, _create_rendezvous_directory)
    if not all(worker_group.execute(_is_on_node, directory=directory, address=address)):
        return False
    worker_group.execute(set_torch_distributed_environment)
    worker_group.execute(_join_process_group, store_file=directory / "store")
    return True


def get_worker_device() -> torch.device:
    """Return this worker's device. Ray assigns a declared GPU whether or not torch can use it."""
    has_gpu = ray.get_gpu_ids() and get_default_device().type == "cuda"
    return ray.train.torch.get_device() if has_gpu else torch.device("cpu")


def find_network_interface(ip_address: str) -> str | None:
    """Return the name of this machine's interface that has `ip_address`, or None."""
    for interface_name, addresses in psutil.net_if_addrs().items():
        if any(address.address == ip_address for address in addresses):
            return interface_name
    return None


def _select_gloo_interface() -> None:
    """By default Gloo binds the address of the host name, which Debian's /etc/hosts maps to 127.0.1.1."""
    if interface_name := find_network_interface(ray.util.get_node_ip_address()):
        os.environ.setdefault("GLOO_SOCKET_IFNAME", interface_name)


def _create_rendezvous_directory() -> tuple[Path, str]:
    """Return a new local directory and this node's IP address."""
    directory = get_session_directory() / f"rendezvous-{uuid.uuid4().hex}"
    directory.mkdir()
    return directory, ray.util.get_node_ip_address()


def _is_on_node(directory: Path, address: str) -> bool:
    return directory.exists() and ray.util.get_node_ip_address() == address


def _join_process_group(store_file: Path) -> None:
    backend = "nccl" if get_worker_device().type == "cuda" else "gloo"
    context = ray.train.get_context()
    torch.distributed.init_process_group(
        backend, store_file.as_uri(), rank=context.get_world_rank(), world_size=context.get_world_size()
    )
