"""Each function answers as its command does."""

import pickle
from pathlib import Path

import numpy
import pandas
import pytest

import simgoal

LOG = "goal/rccl-tests-allreduce.txt"

CASES = {
    "run goal/pingpong.goal -L 1us -o 200 -G 50GB/s": lambda: simgoal.run(
        Path("goal/pingpong.goal"), L="1us", o=200, G="50GB/s"
    ),
    "run goal/profile/rank0.json goal/profile/rank1.json --topo h100": lambda: simgoal.run(
        ["goal/profile/rank0.json", "goal/profile/rank1.json"], topo="h100"
    ),
    "run --pattern halo --grid 8.8.8.16 --mpi 1.2.2.2 --action wilson --overlap --topo h100": (
        lambda: simgoal.run(
            pattern="halo",
            grid=(8, 8, 8, 16),
            mpi=numpy.array([1, 2, 2, 2]),
            action="wilson",
            overlap=True,
            checkerboard=False,
            topo="h100",
            nodes=None,
        )
    ),
    "run --pattern allreduce --size 1000000 --topo h100 --ranks 4 --algo ring --rings '0 2 1 3'": (
        lambda: simgoal.run(
            pattern="allreduce", size=1e6, topo="h100", ranks=4, algo="ring", rings=[[0, 2, 1, 3]]
        )
    ),
    "check goal/deadlock.goal": lambda: simgoal.check("goal/deadlock.goal"),
    "explain goal/gather.goal --topo mi300x --set rank.1.slowdown=2.5 --quick": (
        lambda: simgoal.explain(
            "goal/gather.goal", topo="mi300x", set={"rank": {1: {"slowdown": 2.5}}}, quick=True
        )
    ),
    "predict allreduce --topo h100 --nodes 2 -b 1K -e 1G -f 32 --set network.bandwidth=100Gb/s": (
        lambda: simgoal.predict(
            "allreduce",
            topo="h100",
            nodes=numpy.int64(2),
            b="1K",
            maxbytes=2**30,
            f=32,
            set={"network.bandwidth": "100Gb/s"},
        )
    ),
    "sweep goal/pingpong.goal --vary L=1000,2000,3000 --vary o=1us:4us:x2": lambda: simgoal.sweep(
        "goal/pingpong.goal", vary={"L": range(1000, 4000, 1000), "o": "1us:4us:x2"}, threads=1
    ),
    "train --model llama3-8b --gpus 16 --tp 2 --sequence-parallel false --topo h100": (
        lambda: simgoal.train(
            model="llama3-8b", gpus=16, tp=2, sequence_parallel=False, topo="h100"
        )
    ),
    "grids --grid 16.16.16.16 --action wilson --topo h100": lambda: simgoal.grids(
        grid="16.16.16.16", action="wilson", topo="h100"
    ),
    f"validate --measured {LOG} goal/timings.csv --topo mi300x": lambda: simgoal.validate(
        measured=[LOG, "goal/timings.csv"], topo="mi300x"
    ),
    "calibrate --measured goal/osu-two-nodes.txt --topo h100 --out fit.toml": (
        lambda: simgoal.calibrate(measured="goal/osu-two-nodes.txt", topo="h100", out="fit.toml")
    ),
    "diagnose --measured goal/host-pairs.csv --topo h100": lambda: simgoal.diagnose(
        measured="goal/host-pairs.csv", topo="h100"
    ),
    "tune --topo h100 --nodes 1,2 --out tuner.conf": lambda: simgoal.tune(
        topo="h100", nodes=[1, 2], out="tuner.conf"
    ),
    "topo list": simgoal.topo_list,
    "topo show mi300x --nodes 2": lambda: simgoal.topo("show", "mi300x", nodes=2),
}


@pytest.mark.parametrize("line", CASES)
def test_a_function_gives_what_its_command_prints(line, command, command_json, capfd, recwarn):
    result = CASES[line]()
    assert capfd.readouterr() == ("", "")
    expected, printed = command_json(line), command(f"{line} --format text")
    assert result.to_dict() == expected
    assert {key: getattr(result, key) for key in expected} == expected
    assert f"{result}\n" == printed.stdout
    warned = [it for it in printed.stderr.splitlines() if it.startswith("warning: ")]
    assert [f"warning: {it.message}" for it in recwarn] == warned

    copy = pickle.loads(pickle.dumps(result))
    assert (copy, repr(copy), copy._repr_html_()) == (result, repr(result), result._repr_html_())
    header = command(f"{line} --format csv").stdout.splitlines()[0]
    assert ",".join(copy.to_pandas().columns) == header


def test_a_verdict_is_a_result():
    assert simgoal.check("goal/deadlock.goal").verdict == "stuck"
    diagnosis = simgoal.diagnose(measured="goal/host-pairs.csv", topo="h100")
    assert diagnosis.verdict == "degraded"
    assert simgoal.selftest(backend="host", schedules=1).checks[0].passed


@pytest.mark.parametrize(
    ("line", "call", "kind"),
    [
        ("goal/deadlock.goal", lambda: simgoal.run("goal/deadlock.goal"), "stuck"),
        ("missing.goal", lambda: simgoal.run("missing.goal"), "refused"),
        (
            "predict allreduce --topo h10",
            lambda: simgoal.predict("allreduce", topo="h10"),
            "refused",
        ),
        ("run --size 3Q", lambda: simgoal.run(size="3Q"), "refused"),
    ],
)
def test_an_error_has_the_commands_message(line, call, kind, command):
    with pytest.raises(simgoal.Error) as raised:
        call()
    error = pickle.loads(pickle.dumps(raised.value))
    assert command(line).stderr.startswith(f"error: {error}\n")
    assert error.kind == kind


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"node": 2}, "no keyword `node`\nhint: did you mean `nodes`"),
        ({"overlap": "no"}, "overlap: expected True or False"),
        ({"size": object()}, "size: expected text, a number or a path"),
        ({"size": simgoal.Topology()}, "a Topology goes to `topo`"),
        ({"matrix": numpy.ones((3, 2))}, "square matrix"),
    ],
)
def test_a_wrong_argument_is_named(flags, message):
    with pytest.raises(simgoal.Error, match=message) as raised:
        simgoal.run(**flags)
    assert isinstance(raised.value, TypeError)


def test_a_warning_points_at_the_caller():
    with pytest.warns(simgoal.SimulationWarning, match="--root has no effect") as caught:
        simgoal.run(pattern="dissemination", ranks=2, size=8, root=1)
    assert caught[0].filename == __file__


def test_a_value_is_never_taken_for_a_flag():
    Path("--help").write_text(Path("goal/pingpong.goal").read_text())
    assert simgoal.run("--help").makespan_ns == simgoal.run("goal/pingpong.goal").makespan_ns


def test_one_calls_output_may_be_the_next_ones_input():
    assert simgoal.gen("dissemination", ranks=4, size=8, out="a.goal").warnings == []
    assert simgoal.run("a.goal").messages == 4 * 2
    with pytest.raises(simgoal.Error, match="not a timeline"):
        simgoal.run("a.goal", trace="a.goal")


def test_nested_keys_are_attributes_and_tables():
    result = simgoal.run(pattern="alltoall", size="8MiB", topo="mi300x", report="run.html")
    links = result.to_pandas("links")
    assert list(links["bytes"]) == [link.bytes for link in result.links]
    assert result.links[0].class_ == links["class"][0]
    assert result.to_pandas().finish_ns.max() == result.makespan_ns
    assert "<svg" in result._repr_html_()
    assert "<svg" in Path("run.html").read_text()
    with pytest.raises(AttributeError, match=r"the keys are .*makespan_ns"):
        _ = result.makespan


@pytest.mark.parametrize(
    "form", [numpy.asarray, numpy.float64, pandas.DataFrame, numpy.ndarray.tolist]
)
def test_a_matrix_gives_the_time_of_its_file(form, command_json):
    sizes = numpy.arange(16).reshape(4, 4) << 20
    numpy.savetxt("sizes.csv", sizes, fmt="%d", delimiter=",")
    result = simgoal.run(pattern="alltoallv", matrix=form(sizes), topo="h100")
    assert result.to_dict() == command_json("--pattern alltoallv --matrix sizes.csv --topo h100")


@pytest.mark.parametrize("bad", [-1, 0.5, numpy.nan])
def test_a_matrix_holds_whole_sizes(bad):
    with pytest.raises(simgoal.Error, match="not a whole number of bytes"):
        simgoal.run(pattern="alltoallv", matrix=[[0, 8], [bad, 0]], topo="h100")


def test_a_data_frame_stands_for_measurements():
    frame = pandas.read_csv("goal/timings.csv", comment="#")
    errors = [
        simgoal.validate(measured=it, topo="h100").median_error
        for it in (frame, "goal/timings.csv")
    ]
    assert errors[0] == errors[1]
