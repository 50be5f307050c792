import select
import subprocess
import sys
import time

import psutil
import pytest

from taxograft import JobError
from taxograft.distributed import loopback
from taxograft.distributed.loopback import clean_up_if_killed, kill_descendants_on_exit


def test_only_descendants_of_the_named_process_are_killed():
    matching_shell, other_shell = shells = [
        psutil.Popen([name, "-c", "sleep 20 & echo $!; wait"], stdout=subprocess.PIPE)
        for name in ("bash", "sh")
    ]
    matching_shell.stdout.readline()
    unrelated_child = psutil.Process(int(other_shell.stdout.readline()))
    with kill_descendants_on_exit(shells, parent_name="bash"):
        for shell in shells:
            shell.kill()
            shell.wait()
    try:
        readable, _, _ = select.select([matching_shell.stdout], [], [], 5)
        assert readable, "the pipe reaches EOF when its last writer exits"
        assert unrelated_child.status() != psutil.STATUS_ZOMBIE
    finally:
        unrelated_child.kill()


def test_watchdog_cleans_up_after_sigkill(tmp_path):
    script = """
import os, sys, psutil
from taxograft.distributed.loopback import clean_up_if_killed
with clean_up_if_killed([psutil.Process(int(sys.argv[1]))], sys.argv[2]):
    os.kill(os.getpid(), 9)
"""
    with subprocess.Popen(["sleep", "20"]) as agent:
        subprocess.run([sys.executable, "-c", script, str(agent.pid), tmp_path])
        assert agent.wait() == -9
    deadline = time.monotonic() + 10
    while tmp_path.exists():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_watchdog_does_nothing_after_a_normal_exit(tmp_path):
    with subprocess.Popen(["sleep", "20"]) as agent:
        with clean_up_if_killed([psutil.Process(agent.pid)], tmp_path):
            pass
        assert agent.poll() is None and tmp_path.exists()
        agent.kill()


def test_startup_timeout_is_a_job_error(monkeypatch):
    def time_out(*_, **__):
        raise Exception("The current node timed out during startup.")

    monkeypatch.setattr(loopback, "start_local_ray", time_out)
    with (
        pytest.raises(JobError, match=r"^Ray did not start: The current node timed out"),
        loopback.start_private_ray({"env_vars": {}}),
    ):
        pass
