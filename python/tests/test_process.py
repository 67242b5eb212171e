"""Threads, other processes, signals, and the command that the wheel installs."""

import multiprocessing
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from pathlib import Path

import pytest

import simgoal

#: Each would take minutes or hours.
ENDLESS = {
    "runs": "run(pattern='dissemination', ranks=16384, size=8, jitter='1us', runs=100000)",
    "sweep": "sweep(pattern='alltoall', size='1M', topo='h100', nodes=16, vary={'seed': '1:9999'})",
    "predict": "predict('allreduce', topo='h100', nodes=65536)",
    "host": "validate(pattern='dissemination', ranks=2, size='8M', backend='host', warmup=99999)",
    "reading": "run('-')",
    "writing": "gen('linear_alltoall', ranks=15000, size=8, out='/dev/stdout')",
}

INTERRUPTED = """
import os, signal, sys, threading, time
import simgoal

def tasks():
    return len(os.listdir("/proc/self/task"))

def interrupt():
    while tasks() < 3:
        time.sleep(0.01)
    time.sleep(0.3)
    os.kill(os.getpid(), signal.SIGINT)

signal.signal(signal.SIGINT, signal.default_int_handler)
threading.Thread(target=interrupt).start()
try:
    simgoal.{call}
except KeyboardInterrupt:
    while tasks() > 1:
        time.sleep(0.01)
    print(simgoal.run("goal/pingpong.goal").messages, file=sys.stderr)
"""

ENDLESS_GOAL = "echo 'num_ranks 1'; echo 'rank 0 {'; yes 'l1: calc 1'"


@pytest.mark.parametrize("name", ENDLESS)
def test_ctrl_c_ends_the_work_and_not_the_interpreter(name):
    """The interrupt comes from a Python thread, which runs only if the lock is released."""
    script = INTERRUPTED.format(call=ENDLESS[name])
    with subprocess.Popen(["sh", "-c", ENDLESS_GOAL], stdout=subprocess.PIPE) as writer:
        ended = subprocess.run(
            [sys.executable, "-c", script],
            stdin=writer.stdout,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            timeout=60,
            check=False,
        )
    assert (ended.returncode, ended.stderr) == (0, b"2\n")


def test_calls_run_side_by_side():
    """The first call waits for a pipe, which is fed only once the second has answered."""
    os.mkfifo("pipe")
    waiting = []
    thread = threading.Thread(target=lambda: waiting.append(simgoal.run("pipe")), daemon=True)
    thread.start()
    with open("pipe", "w") as pipe:
        expected = simgoal.run("goal/pingpong.goal")
        pipe.write(Path("goal/pingpong.goal").read_text())
    thread.join()
    assert waiting[0].ranks == expected.ranks


def predict(topology):
    return simgoal.predict("allgather", topo=topology, e="1M", f=16)


def test_threads_and_processes_give_the_same_answers():
    topologies = [simgoal.Topology("h100", nodes=nodes) for nodes in range(1, 7)]
    expected = list(map(predict, topologies))
    with ThreadPoolExecutor(6) as threads:
        assert list(threads.map(predict, topologies)) == expected
    with multiprocessing.get_context("fork").Pool(2) as processes:
        assert processes.map(predict, topologies) == expected


def test_the_command_has_the_exit_statuses_of_the_binary(command):
    lines = ["goal/pingpong.goal", "check goal/deadlock.goal", "missing.goal", "run --nonsense"]
    assert [command(line).returncode for line in lines] == [0, 1, 2, 2]
    assert command("--version").stdout == f"simgoal {version('simgoal')}\n"
    assert simgoal.__version__ == version("simgoal")


def test_a_closed_pipe_is_no_error(program):
    line = [program, "gen", "--pattern", "linear_alltoall", "--ranks", "500", "--size", "8"]
    with subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.readline()
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_the_command_dies_of_a_signal_and_leaves_no_file(program, folder, number):
    line = [program, "gen", "--pattern=linear_alltoall", "--ranks=9000", "--size=8", "--out=a.goal"]
    with subprocess.Popen(
        line,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),  # noqa: PLW1509
    ) as process:
        while process.poll() is None and not list(folder.glob(".simgoal-*")):
            pass
        process.send_signal(number)
        assert (process.stderr.read(), process.wait()) == (b"", -number)
    assert [path.name for path in folder.iterdir()] == ["goal"]


def test_the_package_needs_neither_numpy_nor_pandas():
    script = """
import sys
sys.modules.update(numpy=None, pandas=None, typing_extensions=None)
import simgoal
print(simgoal.run(pattern="alltoallv", matrix=[[0, 8], [0, 0]], topo="h100").bytes)
"""
    assert subprocess.check_output([sys.executable, "-c", script]) == b"8\n"
