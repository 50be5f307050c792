import subprocess
import sys

import pytest

PROGRAM = """
import atexit, sys
from taxograft.cli.exit_status import skip_interpreter_teardown

class Finalized:
    def __del__(self):
        print("teardown")

instance = Finalized()
with skip_interpreter_teardown():
    atexit.register(print, "handler")
    {statement}
"""


@pytest.mark.parametrize(
    ("statement", "expected_status"),
    [("pass", 0), ("sys.exit()", 0), ("sys.exit(2)", 2), ("sys.exit('message')", 1), ("1 / 0", 1)],
)
def test_skip_interpreter_teardown_runs_exit_handlers_and_keeps_the_status(statement, expected_status):
    command = [sys.executable, "-E", "-c", PROGRAM.format(statement=statement)]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (expected_status, "handler\n")
