"""Topologies and schedules stand in for their files."""

import copy
import pickle
from pathlib import Path

import pytest

import simgoal
from simgoal import Schedule, Topology

ALLREDUCE = {"pattern": "allreduce", "size": "16MiB"}


def pickled(value):
    return pickle.loads(pickle.dumps(value))


def test_a_topology_gives_the_answer_of_its_flags():
    settings = {"network.bandwidth": "100Gb/s", "network.transport": "roce"}
    expected = simgoal.run(**ALLREDUCE, topo="h100", nodes=4, placement="round-robin", set=settings)
    topology = Topology("h100", nodes=4, placement="round-robin", set=settings)
    assert simgoal.run(**ALLREDUCE, topo=topology) == expected
    assert simgoal.run(**ALLREDUCE, topo=pickled(topology)) == expected
    assert simgoal.run(**ALLREDUCE, topo=topology.replace(nodes=2), nodes=4) == expected


def test_a_list_places_the_ranks():
    placed = Topology("h100", placement=[0, 8])
    expected = simgoal.run("goal/pingpong.goal", topo="h100", placement="0,8")
    assert simgoal.run("goal/pingpong.goal", topo=placed) == expected


def test_a_change_reaches_neither_copies_nor_a_refused_topology():
    topology = Topology("h100")
    copies = [copy.copy(topology), copy.deepcopy(topology), topology.replace()]
    topology["network.bandwidth"] = "100Gb/s"
    assert copies == [Topology("h100")] * 3
    with pytest.raises(simgoal.Error, match="bandwidth"):
        topology.update({"network.latency": "1us", "network.bandwith": "1Gb/s"})
    with pytest.raises(simgoal.Error, match="no keyword `node`"):
        topology.update(node=2)
    assert pickled(topology) == topology == Topology("h100", set=["network.bandwidth=100Gb/s"])
    assert topology["network.bandwidth"] == "100Gb/s"


def test_a_topology_outlives_its_file():
    torus = {"network": {"kind": "torus", "dimensions": [2, 2]}}
    with pytest.warns(simgoal.SimulationWarning, match="neither `nodes`"):
        Topology("h100", nodes=4, set=torus).save("torus.toml")
    expected = simgoal.run(**ALLREDUCE, topo="torus.toml", nodes=4)
    topology = Topology("torus.toml", nodes=4)
    Path("torus.toml").unlink()
    assert simgoal.run(**ALLREDUCE, topo=pickled(topology)) == expected
    assert topology["network.dimensions"] == [2, 2]


def test_calibrate_and_import_give_the_topology_that_they_would_write(command):
    fit = pickled(simgoal.calibrate(measured="goal/osu-two-nodes.txt", topo=Topology("h100")))
    imported = simgoal.topo_import("goal/nccl-topology.xml")
    assert [path.name for path in Path().iterdir()] == ["goal"]
    line = "calibrate --measured goal/osu-two-nodes.txt --topo h100 --out -"
    assert fit.topology.to_toml() == command(line).stdout
    assert imported.to_toml() == command("topo import goal/nccl-topology.xml").stdout


def test_a_sweep_varies_objects_and_resumes_only_with_the_same():
    slow = Topology("h100", nodes=2, set={"network.bandwidth": "100Gb/s"}, name="slow")
    fast = Topology("h100", nodes=2)
    sweep = simgoal.sweep(**ALLREDUCE, vary={"topo": [slow, fast]}, out="a.csv")
    assert [(point.topo, point.makespan_ns) for point in sweep.points] == [
        ("<slow>", simgoal.run(**ALLREDUCE, topo=slow).makespan_ns),
        ("<h100 nodes=2>", simgoal.run(**ALLREDUCE, topo=fast).makespan_ns),
    ]
    assert simgoal.sweep(**ALLREDUCE, vary={"topo": [slow, fast]}, out="a.csv") == sweep
    slow["network.bandwidth"] = "200Gb/s"
    with pytest.raises(simgoal.Error, match="--vary topo"):
        simgoal.sweep(**ALLREDUCE, vary={"topo": [slow, fast]}, out="a.csv")
    with pytest.raises(simgoal.Error, match="Slurm task cannot read <slow>"):
        simgoal.sweep(**ALLREDUCE, topo=slow, vary="seed=1,2", out="b.csv", slurm=True)


def test_a_built_schedule_takes_the_time_of_the_formula():
    schedule = Schedule(2)
    work = schedule.calc(0, "50us")
    schedule.send(0, 1, 1001, tag=7, after=work)
    recv = schedule.recv(1, None, 1001, tag=None)
    flat = Topology(L=2000, o=300, G=2)
    message = 300 + 2000 + 300 + (1001 - 1) * 2
    assert simgoal.run(schedule, topo=flat).makespan_ns == 50_000 + message

    longer = schedule.copy()
    longer.resize(work, "80us")
    longer.requires(longer.calc(1, 500), recv)
    assert simgoal.run(longer, topo=flat).makespan_ns == 80_000 + message + 500
    assert (len(schedule), schedule.operations(0)[0], recv.peer) == (3, work, None)

    sweep = simgoal.sweep(vary={"input": [schedule, longer]}, topo=flat)
    assert [point.makespan_ns - message for point in sweep.points] == [50_000, 80_500]
    assert simgoal.explain(schedule, topo=flat).critical_path_ns.compute == 50_000


def test_irequires_waits_for_the_start_alone():
    schedule = Schedule(1)
    second = schedule.calc(0, 100, after=schedule.calc(0, 10))
    schedule.irequires(schedule.calc(0, 1000, lane=1), second)
    assert simgoal.run(schedule).makespan_ns == 10 + 1000


def test_a_faulty_operation_is_refused_and_leaves_no_trace():
    schedule = Schedule(2)
    first = schedule.calc(0, 1)
    for add, message in [
        (lambda: schedule.send(0, 2, 8), "rank 2 does not exist"),
        (lambda: schedule.calc(2, 8), "rank 2 does not exist"),
        (lambda: schedule.send(0, -1, 8), "0 or more"),
        (lambda: schedule.calc(0, "8MiB"), "not a unit of time"),
        (lambda: schedule.calc(1, 8, after=first), "cannot wait for one of rank 0"),
        (lambda: schedule.calc(0, 8, after=first._replace(position=1)), "no operation 1"),
    ]:
        with pytest.raises(simgoal.Error, match=message):
            add()
    assert len(schedule) == 1
    schedule.recv(1, 0, 8)
    assert simgoal.check(schedule).verdict == "stuck"


@pytest.mark.parametrize(
    ("file", "flags"),
    [
        ("goal/gather.goal", {}),
        ("goal/msccl-allreduce.xml", {"size": "1MiB"}),
        ("goal/mscclpp-allreduce.json", {"size": "1MiB"}),
        ("goal/training-step.log", {}),
        ("goal/profile", {}),
        (None, {**ALLREDUCE, "algo": "nvls"}),
    ],
)
def test_a_schedule_keeps_its_times_when_pickled(file, flags):
    expected = simgoal.run(file, topo="h100", **flags)
    make = (lambda **it: Schedule.read(file, **it)) if file else simgoal.gen
    schedule = make(topo="h100", **flags)
    assert pickled(schedule) == schedule
    for form in (schedule, pickled(schedule)):
        result = simgoal.run(form, topo="h100")
        assert (result.ranks, result.links) == (expected.ranks, expected.links)


def test_a_schedule_outlives_its_file_and_can_be_saved():
    expected = simgoal.run("goal/pingpong.goal").makespan_ns
    schedule = Schedule.read("goal/pingpong.goal")
    Path("goal/pingpong.goal").unlink()
    schedule.calc(0, 700, after=schedule.operations(0))
    schedule.save("longer.goal")
    assert simgoal.run("longer.goal").makespan_ns == expected + 700


@pytest.mark.filterwarnings("error::simgoal.SimulationWarning")
def test_a_collective_warns_on_another_machine():
    schedule = pickled(simgoal.gen(**ALLREDUCE, algo="ring", topo="h100", nodes=2))
    simgoal.run(schedule, topo=Topology("h100", nodes=2))
    with pytest.warns(simgoal.SimulationWarning, match="laid out for another machine"):
        simgoal.run(schedule, topo="mi300x")
    simgoal.run(simgoal.gen("dissemination", ranks=4, size=8), topo="mi300x")
