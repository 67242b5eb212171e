"""A function for each command."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, TypeVar, cast, overload

from simgoal._call import Call
from simgoal._errors import ArgumentError
from simgoal._flags import documented
from simgoal._result import Result
from simgoal._schedule import Schedule
from simgoal._topology import Topology

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from simgoal import _answers, _keywords
    from simgoal._values import Path

    Input = Path | Schedule | Iterable[Path]


#: One of the subclasses in `_answers.pyi`, which only type checkers see.
Answer = TypeVar("Answer", bound=Result)


def _answer(command: str, subjects: Iterable[Any], flags: Mapping[str, Any]) -> Answer:  # type: ignore[type-var]
    response = Call(command, subjects, flags).run()
    return cast("Answer", Result(command, response, flags.get("format")))


@documented
def run(*inputs: Input, **flags: Unpack[_keywords.RunKeywords]) -> _answers.Run:
    """Simulates files, a `Schedule`, a `pattern` or a training step, and gives `makespan_ns`.

    >>> run(pattern="alltoall", size="64MiB", topo="mi300x").makespan_ns
    """
    return _answer("run", inputs, flags)


@documented
def check(*inputs: Input, **flags: Unpack[_keywords.CheckKeywords]) -> _answers.Check:
    """Says whether a schedule finishes, and whether its result is right.

    `verdict` is "ok", "wrong", "race" or "stuck". None of them raises an error.
    """
    return _answer("check", inputs, flags)


@documented
def explain(*inputs: Input, **flags: Unpack[_keywords.ExplainKeywords]) -> _answers.Explain:
    """Says why a schedule takes as long as it does: `critical_path_ns`, `blamed_links` and more."""
    return _answer("explain", inputs, flags)


@overload
def gen(
    pattern: str | None = None, *, out: None = None, **flags: Unpack[_keywords.GenKeywords]
) -> Schedule: ...
@overload
def gen(
    pattern: str | None = None, *, out: Path, **flags: Unpack[_keywords.GenKeywords]
) -> Result: ...
@documented
def gen(
    pattern: str | None = None, *, out: Path | None = None, **flags: Unpack[_keywords.GenKeywords]
) -> Schedule | Result:
    """Gives a pattern as a `Schedule`, or with `out` writes it as GOAL.

    >>> gen("dissemination", ranks=64, size=8)
    """
    call = Call("gen", (), {"pattern": pattern, "out": out, **flags})
    if out is None:
        return Schedule._of(call.schedule(), pattern or "schedule")
    return Result("gen", call.run())


@documented
def convert(*inputs: Input, out: Path, **flags: Unpack[_keywords.ConvertKeywords]) -> Result:
    """Writes any input as GOAL text, in txt2bin's binary format, or as Chakra traces."""
    return Result("convert", Call("convert", inputs, {"out": out, **flags}).run())


@documented
def predict(collective: Path, **flags: Unpack[_keywords.PredictKeywords]) -> _answers.Predict:
    """Gives the table that nccl-tests would print, for a collective or an MSCCL or MSCCL++ file.

    >>> predict("allreduce", topo="h100", nodes=2).points[-1].time_ns
    """
    return _answer("predict", [collective], flags)


@documented
def sweep(*inputs: Input, **flags: Unpack[_keywords.SweepKeywords]) -> _answers.Sweep:
    """Simulates every combination of the values in `vary`.

    >>> vary = {"size": "1K:1G:x4", "algo": ["ring", "tree"]}
    >>> sweep(pattern="allreduce", topo="h100", vary=vary).to_pandas()

    The values may be topologies, schedules or matrices too. A point that fails has an `error`.
    """
    return _answer("sweep", inputs, flags)


@documented
def train(**flags: Unpack[_keywords.TrainKeywords]) -> _answers.Train:
    """Predicts a training step, or with `search` ranks the `layouts` of a model.

    >>> train(model="llama3-70b", gpus=1024, tp=8, pp=4, topo="h100").step_ns
    """
    return _answer("train", (), flags)


@documented
def grids(**flags: Unpack[_keywords.GridsKeywords]) -> _answers.Grids:
    """Ranks the process grids of a lattice."""
    return _answer("grids", (), flags)


@documented
def validate(*inputs: Input, **flags: Unpack[_keywords.ValidateKeywords]) -> _answers.Validate:
    """Compares predictions with `measured` logs or DataFrames, or with real runs on a `backend`."""
    return _answer("validate", inputs, flags)


@documented
def calibrate(**flags: Unpack[_keywords.CalibrateKeywords]) -> _answers.Calibrate:
    """Fits a topology to `measured` logs or DataFrames, or to real runs on a `backend`.

    The result's `topology` is the fitted `Topology`, so `out` may be left out.
    """
    response = Call("calibrate", (), {**flags, "out": flags.get("out") or "-"}).run()
    result = cast("_answers.Calibrate", Result("calibrate", response, flags.get("format")))
    fitted = response.topology()
    result.topology = Topology.from_toml(fitted.to_toml(), f"calibrated {fitted.origin()}")
    return result


@documented
def diagnose(**flags: Unpack[_keywords.DiagnoseKeywords]) -> _answers.Diagnose:
    """Says whether `measured` logs are those of a healthy cluster, and if not, why not.

    `verdict` is "healthy", "degraded" or "unclear". None of them raises an error.
    """
    return _answer("diagnose", (), flags)


@documented
def tune(**flags: Unpack[_keywords.TuneKeywords]) -> _answers.Tune:
    """Gives the `rules` for the tuner plugin of NCCL or RCCL, and with `out` writes its file."""
    return _answer("tune", (), {**flags, "out": flags.get("out") or "-"})


@documented
def selftest(**flags: Unpack[_keywords.SelftestKeywords]) -> _answers.Selftest:
    """Tests a backend on this machine. Each of the `checks` says whether it `passed`."""
    return _answer("selftest", (), flags)


@documented
def topo_list(**flags: Unpack[_keywords.TopoListKeywords]) -> _answers.TopoList:
    """Lists the `presets`."""
    return _answer("topo list", (), flags)


@documented
def topo_show(
    topo: Path | Topology, **flags: Unpack[_keywords.TopoShowKeywords]
) -> _answers.TopoShow:
    """Gives a topology's `links`, the `paths` between its GPUs, and its `rings`."""
    return _answer("topo show", [topo], flags)


@documented
def topo_import(file: Path, **flags: Unpack[_keywords.TopoImportKeywords]) -> Topology:
    """Makes a `Topology` from what another tool printed about a node or a network."""
    imported = Call("topo import", [file], flags).run().topology()
    return Topology.from_toml(imported.to_toml(), imported.origin())


def topo(action: str, *subjects: Path | Topology, **flags: Any) -> Any:
    """`topo("show", "h100")` is `topo_show("h100")`, and likewise "list" and "import"."""
    actions: dict[str, Callable[..., Any]]
    actions = {"list": topo_list, "show": topo_show, "import": topo_import}
    if action not in actions:
        raise ArgumentError(f"topo() has no action `{action}`\nhint: use {', '.join(actions)}")
    return actions[action](*subjects, **flags)
