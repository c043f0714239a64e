"""What a solve does to the process around it."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from pustream.pu import solve
from tests.pu.problems import ramp_problem

# OSQP is made to run long, so that the signal is all but sure to arrive while its own handler is installed.
INTERRUPTED = """
import os, signal, sys, threading
from pustream.pu import qp, solve
from tests.pu.problems import ramp_problem

signal.signal(signal.SIGINT, signal.default_int_handler)
qp._SETTINGS["max_iter"] = 50_000
problem = ramp_problem(0)
send = {
    "the solving thread": lambda: signal.pthread_kill(threading.main_thread().ident, signal.SIGINT),
    "any thread": lambda: os.kill(os.getpid(), signal.SIGINT),
}[sys.argv[1]]
for _ in range(3):
    try:
        threading.Timer(0.1, send).start()
        while True:
            solve(problem)
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
"""


def python(*arguments):
    root = Path(__file__).parents[2]
    command = [sys.executable, "-c", *arguments]
    return subprocess.run(command, cwd=root, capture_output=True, text=True, timeout=120, check=True)


@pytest.mark.parametrize("receiver", ["the solving thread", "any thread"])
def test_ctrl_c_during_a_solve_is_not_lost_and_prints_nothing(receiver):
    finished = python(INTERRUPTED, receiver)
    assert (finished.stdout, finished.stderr) == ("", "interrupted\n" * 3)


def test_fitting_does_not_import_scikit_learn():
    assert python("import sys, pustream.pu.fit; print('sklearn' in sys.modules)").stdout == "False\n"


def test_threads_get_the_same_answers_and_leave_stdout_as_it_was(capfd):
    stdout, problems = sys.stdout, [ramp_problem(seed) for seed in range(6)]
    with ThreadPoolExecutor(3) as pool:
        fits = list(pool.map(solve, problems))
    assert [fit.objective for fit in fits] == [solve(problem).objective for problem in problems]
    assert sys.stdout is stdout
    assert capfd.readouterr().out == ""
