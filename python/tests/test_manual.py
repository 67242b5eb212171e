"""The help, the stubs, the manual and the notebook agree with the package."""

import ast
import doctest
import inspect
import re
import runpy
import shutil
from pathlib import Path

import nbclient
import nbformat
import pytest

import simgoal

INSTALLED = Path(simgoal.__file__).parent


def test_every_command_and_flag_is_in_the_help(command):
    listed = command("--help").stdout.split("Commands:")[1].split("\n\n")[0]
    names = set(re.findall(r"^  (\w+)", listed, re.MULTILINE)) - {"help", "completions", "topo"}
    assert len(names) >= 14
    for name in [*names, "topo list", "topo show", "topo import"]:
        function = getattr(simgoal, name.replace(" ", "_"))
        flags = re.findall(
            r"^ {2,6}(?:-\w, )?--([\w-]+)", command(f"{name} --help").stdout, re.MULTILINE
        )
        keywords = {flag.replace("-", "_") for flag in flags} - {"help"}
        assert keywords <= set(inspect.signature(function).parameters)
        assert all(f" {keyword}: " in function.__doc__ for keyword in keywords)


def test_the_stub_of_the_keywords_is_up_to_date(repository):
    written = runpy.run_path(repository / "python/tools/write_keywords.py")["stub"]()
    is_current = written == (INSTALLED / "_keywords.pyi").read_text()
    assert is_current, "run python/tools/write_keywords.py, as docs/development.md says"


def test_the_stubs_of_results_name_real_keys():
    log = {"measured": "goal/osu-two-nodes.txt", "topo": "h100"}
    step = {"model": "llama3-8b", "gpus": 8, "topo": "h100"}
    samples = {
        "Run": [simgoal.run("goal/gather.goal", topo="h100")],
        "Check": [simgoal.check("goal/gather.goal")],
        "Explain": [simgoal.explain("goal/gather.goal", topo="h100", quick=True)],
        "Predict": [simgoal.predict("allreduce", topo="h100", e=8)],
        "Sweep": [simgoal.sweep("goal/gather.goal", vary="L=1,2")],
        "Train": [simgoal.train(**step), simgoal.train(**step, search=True, tp=8)],
        "Grids": [simgoal.grids(grid="8.8.8.8", action="wilson", topo="h100")],
        "Validate": [simgoal.validate(**log)],
        "Calibrate": [simgoal.calibrate(**log)],
        "Diagnose": [simgoal.diagnose(measured="goal/host-pairs.csv", topo="h100")],
        "Tune": [simgoal.tune(topo="h100")],
        "Selftest": [simgoal.selftest(backend="host", schedules=1)],
        "TopoList": [simgoal.topo_list()],
        "TopoShow": [simgoal.topo_show("h100")],
    }
    stub = ast.parse((INSTALLED / "_answers.pyi").read_text())
    classes = {node.name: node.body for node in stub.body if isinstance(node, ast.ClassDef)}

    def check(name, values):
        for field in classes[name]:
            found = [getattr(it, field.target.id) for it in values if field.target.id in dir(it)]
            assert found, f"{name} has no {field.target.id}"
            item = ast.unparse(field.annotation).removeprefix("list[").removesuffix("]")
            if item in classes:
                check(item, found[0])

    for name, values in samples.items():
        check(name, values)


def test_the_manual_prints_what_it_shows(repository):
    page = (repository / "docs/python.md").read_text().replace("```", "")
    test = doctest.DocTestParser().get_doctest(page, {}, "python.md", None, 0)
    outcome = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(test)
    assert (outcome.failed, outcome.attempted > 10) == (0, True)


@pytest.mark.parametrize("name", ["__init__", "_commands", "_schedule", "_topology"])
def test_the_examples_in_docstrings_run(name):
    examples = re.findall(r"^ *>>> (.*)", (INSTALLED / f"{name}.py").read_text(), re.MULTILINE)
    assert examples
    exec("\n".join(examples), {it: getattr(simgoal, it) for it in simgoal.__all__})  # noqa: S102


def test_the_notebook_runs(repository, folder):
    shutil.copytree(repository / "examples", folder / "examples")
    notebook = nbformat.read("examples/choose-a-cluster.ipynb", as_version=4)
    nbclient.execute(notebook, cwd="examples")
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert any("<svg" in output.get("data", {}).get("text/html", "") for output in outputs)
    assert outputs[-1].text.startswith("Buy ")
