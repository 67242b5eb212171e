"""The tests run against the installed package, each in a folder with a copy of goal/."""

import json
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.fixture
def repository():
    return Path(__file__).resolve().parents[2]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, repository):
    shutil.copytree(repository / "goal", tmp_path / "goal")
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def program():
    """The command that the wheel installed."""
    return str(Path(sys.executable).with_name("simgoal"))


@pytest.fixture
def command(program):
    return lambda line: subprocess.run(
        [program, *shlex.split(line)], capture_output=True, text=True, check=False
    )


@pytest.fixture
def command_json(command):
    return lambda line: json.loads(command(f"{line} --format json").stdout)
