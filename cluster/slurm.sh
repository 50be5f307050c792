#!/usr/bin/env bash
# Runs one command on a Ray cluster made of the job's nodes, and exits with the command's status:
#
#   sbatch --nodes 4 --cpus-per-task 16 --gpus-per-node 2 cluster/slurm.sh complete TAXONOMY CONCEPTS --out DIR
#
# `taxograft` and `ray` must be on the PATH of every node, and DIR on storage that all of them share.
#SBATCH --job-name=taxograft
#SBATCH --ntasks-per-node=1
#SBATCH --open-mode=append
set -euo pipefail

mapfile -t nodes < <(scontrol show hostnames "$SLURM_JOB_NODELIST")
port=$((20000 + SLURM_JOB_ID % 10000))
cpu_count=${SLURM_CPUS_PER_TASK:-$SLURM_CPUS_ON_NODE}
gpu_count=${SLURM_GPUS_ON_NODE:-0}
srun=(srun --overlap --nodes 1 --ntasks 1 --cpus-per-task "$cpu_count")

# Ray creates Unix sockets here, and their paths are limited to about 100 characters.
temporary_directory=$(mktemp -d "${RAY_TMPDIR:-/tmp}/taxograft-XXXXXX")
ray_pids=()
clean_up() {
  trap '' TERM
  kill "${ray_pids[@]}" 2>/dev/null || true # `ray stop` would also terminate other jobs' processes on a shared node.
  wait
  for node in "${nodes[@]:1}"; do
    "${srun[@]}" --nodelist "$node" rm -rf "$temporary_directory" || true
  done
  rm -rf "$temporary_directory"
}
trap clean_up EXIT

RAY_AUTH_TOKEN=$(od -An -N32 -tx1 /dev/urandom | tr -d ' \n')
export RAY_AUTH_TOKEN RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0 RAY_TMPDIR=$temporary_directory
export RAY_GRACEFUL_SHUTDOWN_DRAIN_TIMEOUT_S=0 # By default a node drains for 30 s, as long as Slurm waits to kill it.
export RAY_worker_niceness=0 # At Ray's default, any other busy process on a shared node starves the workers.
if ((${#nodes[@]} == 1)); then
  head_ip=127.0.0.1
  export RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=0 GLOO_SOCKET_IFNAME=lo NCCL_SOCKET_IFNAME=lo
else
  # Another node resolves the name, since Debian's /etc/hosts maps a node's own name to 127.0.1.1.
  head_ip=$("${srun[@]}" --nodelist "${nodes[1]}" getent ahostsv4 "${nodes[0]}" | awk 'NR == 1 {print $1}')
fi

# With port 0 the system selects free ports. Ray's fixed defaults collide when two jobs share a node.
node_options=(--block --num-cpus "$cpu_count" --num-gpus "$gpu_count")
node_options+=(--min-worker-port 0 --max-worker-port 0 --dashboard-agent-listen-port 0)
# Slurm sets at most one of these. Without a limit, Ray sizes itself for the whole node.
memory_megabytes=$((${SLURM_MEM_PER_NODE:-0} + ${SLURM_MEM_PER_CPU:-0} * cpu_count + ${SLURM_MEM_PER_GPU:-0} * gpu_count))
if ((memory_megabytes > 0)); then
  memory_bytes=$((memory_megabytes * 1024 * 1024))
  node_options+=(--memory $((memory_bytes * 7 / 10)) --object-store-memory $((memory_bytes * 3 / 10)))
fi

# Without this file in HOME, Ray's head node queries the cloud providers' metadata addresses.
echo '{}' >"$temporary_directory/ray_bootstrap_config.yaml"
export HF_HOME=${HF_HOME:-${XDG_CACHE_HOME:-$HOME/.cache}/huggingface}
export AWS_CONFIG_FILE=${AWS_CONFIG_FILE:-$HOME/.aws/config}
export AWS_SHARED_CREDENTIALS_FILE=${AWS_SHARED_CREDENTIALS_FILE:-$HOME/.aws/credentials}
HOME=$temporary_directory ray start --head --node-ip-address "$head_ip" --port "$port" --include-dashboard false \
  --ray-client-server-port $((port - 10000)) --temp-dir "$temporary_directory" "${node_options[@]}" \
  >"$temporary_directory/head.log" 2>&1 &
ray_pids+=($!)

wait_for_nodes() {
  local expected_count=$1 deadline=$((SECONDS + 300))
  until (($(timeout 30 ray status --address "$head_ip:$port" 2>/dev/null | grep -c ' node_') >= expected_count)); do
    if ((SECONDS > deadline)) || ! kill -0 "${ray_pids[0]}" 2>/dev/null; then
      cat "$temporary_directory"/*.log >&2
      echo "Error: Ray did not start on $expected_count node(s)." >&2
      exit 1
    fi
    sleep 1
  done
}

# A cancelled job can start no step, so each worker also removes its directory when Slurm terminates it.
worker_script='mkdir -p -m 700 "$RAY_TMPDIR"; trap "kill \$!; wait; rm -rf \"\$RAY_TMPDIR\"" TERM; "$@" & wait $!'

wait_for_nodes 1
for node in "${nodes[@]:1}"; do
  "${srun[@]}" --nodelist "$node" bash -c "$worker_script" worker \
    ray start --address "$head_ip:$port" "${node_options[@]}" >"$temporary_directory/$node.log" 2>&1 &
  ray_pids+=($!)
done
wait_for_nodes "${#nodes[@]}"

RAY_ADDRESS=$head_ip:$port taxograft "$@"
