"""Worker counts and resource requests, as pure functions of the resources of a cluster's nodes."""

from dataclasses import dataclass, replace

_MEMORY_BYTES_PER_WORKER = 1.5e9


@dataclass(frozen=True)
class NodeResources:
    """The resources of one Ray node: its total, or the part that is free for a job."""

    node_id: str
    cpu_count: int
    gpu_count: int
    memory_bytes: float

    @property
    def cpu_worker_count(self) -> int:
        """One worker per CPU, limited by the memory, but at least one if the node has a CPU."""
        return min(self.cpu_count, max(1, int(self.memory_bytes // _MEMORY_BYTES_PER_WORKER)))


@dataclass(frozen=True)
class WorkerResources:
    """The resources that one task or actor requests."""

    cpu_count: int
    gpu_count: int


@dataclass(frozen=True)
class ClusterResources:
    """A snapshot of the live nodes, with the job's constraints on their use."""

    nodes: list[NodeResources]
    requested_worker_count: int | None = None
    """The value of `--workers`."""
    uses_gpus: bool = True
    """False for a job that runs on CPUs even if the cluster has GPUs."""

    @property
    def gpu_count(self) -> int:
        """The number of usable GPUs. Each needs a CPU on its node."""
        if not self.uses_gpus:
            return 0
        return sum(min(node.gpu_count, node.cpu_count) for node in self.nodes)

    @property
    def cpu_node_count(self) -> int:
        """The number of nodes that can run a worker."""
        return sum(node.cpu_count > 0 for node in self.nodes)

    @property
    def cpu_count(self) -> int:
        """The number of CPUs on all nodes."""
        return sum(node.cpu_count for node in self.nodes)

    @property
    def worker_count(self) -> int:
        """One worker per GPU or, with no GPU, per CPU. `requested_worker_count` replaces that, within the limit."""
        default_count = self.gpu_count or sum(node.cpu_worker_count for node in self.nodes)
        return min(self.requested_worker_count or default_count, self.gpu_count or self.cpu_count)

    @property
    def cpu_worker_count(self) -> int:
        """The number of concurrent tasks that reserve no GPU."""
        return self._exclude_gpu_workers().worker_count

    @property
    def worker_memory_bytes(self) -> float:
        """The host memory of one CPU task's share of a node, on the node where that is least."""
        task_cpu_count = self.get_task_resources(requires_gpu=False).cpu_count
        return min(
            node.memory_bytes * task_cpu_count / node.cpu_count for node in self.nodes if node.cpu_count
        )

    def get_worker_resources(self, worker_count: int) -> WorkerResources:
        """Return the resource request for each of `worker_count` workers.

        With GPUs it is 1 GPU and 1 CPU. Without, it is the largest CPU count at which all workers fit on the nodes.
        """
        if self.gpu_count:
            return WorkerResources(cpu_count=1, gpu_count=1)
        for cpu_count in range(max(node.cpu_count for node in self.nodes), 1, -1):
            if sum(node.cpu_count // cpu_count for node in self.nodes) >= worker_count:
                return WorkerResources(cpu_count, gpu_count=0)
        return WorkerResources(cpu_count=1, gpu_count=0)

    def get_task_resources(self, requires_gpu: bool) -> WorkerResources:
        """Return the resource request for one task.

        A CPU task fits on the smallest node, so that it can be retried on any node that survives a failure.
        """
        if requires_gpu and self.gpu_count:
            return self.get_worker_resources(self.worker_count)
        resources = self._exclude_gpu_workers()
        worker_cpu_count = resources.get_worker_resources(resources.worker_count).cpu_count
        min_node_cpu_count = min(node.cpu_count for node in resources.nodes if node.cpu_count)
        return WorkerResources(min(worker_cpu_count, min_node_cpu_count), gpu_count=0)

    def _exclude_gpu_workers(self) -> ClusterResources:
        """Return the CPUs that GPU workers do not reserve, or all CPUs if that leaves none."""
        if not self.gpu_count:
            return self
        spare_nodes = [
            replace(node, cpu_count=max(0, node.cpu_count - node.gpu_count)) for node in self.nodes
        ]
        has_spare_cpus = any(node.cpu_count for node in spare_nodes)
        # A count that the GPUs can satisfy is a number of GPUs, and does not limit the CPU tasks.
        worker_count = self.requested_worker_count
        limits_cpu_tasks = worker_count is not None and worker_count > self.gpu_count
        return ClusterResources(
            spare_nodes if has_spare_cpus else self.nodes,
            worker_count if limits_cpu_tasks else None,
            uses_gpus=False,
        )
