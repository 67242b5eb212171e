"""The main keys of each command's result, for editors. At run time all of these are `Result`."""

from typing import Literal

from simgoal._result import Record, Result
from simgoal._topology import Topology

class _Warned(Result):
    warnings: list[str]

class RankFinish(Record):
    rank: int
    finish_ns: float

class Link(Record):
    name: str
    bytes: int
    capacity_GBps: float
    utilisation: float

class Run(_Warned):
    makespan_ns: float
    operations: int
    messages: int
    bytes: int
    ranks: list[RankFinish]
    links: list[Link]

class Check(_Warned):
    verdict: Literal["ok", "wrong", "race", "stuck"]
    ranks: int
    details: list[str]

class Explain(_Warned):
    makespan_ns: float
    critical_path_ns: Record
    latency_sensitivity: float
    blamed_links: list[Record]
    blamed_ranks: list[Record]
    busiest_links: list[Link]

class PredictedPoint(Record):
    bytes: int
    time_ns: float
    low_ns: float
    high_ns: float
    algo: str
    proto: str
    algbw_GBps: float
    busbw_GBps: float

class Predict(_Warned):
    ranks: int
    nodes: int
    points: list[PredictedPoint]

class SweepPoint(Record):
    makespan_ns: float | None
    error: str | None

class Sweep(_Warned):
    keys: list[Record]
    points: list[SweepPoint]

class Train(_Warned):
    step_ns: float
    tokens_per_s: float
    mfu: float
    memory_bytes: int
    fits: bool
    breakdown_ns: Record
    layouts: list[Record]

class Grids(_Warned):
    grids: list[Record]

class MeasuredPoint(Record):
    measured_ns: float
    predicted_ns: float
    error: float

class Validate(_Warned):
    points: list[MeasuredPoint]
    median_error: float
    p90_error: float

class Calibrate(Validate):
    topology: Topology
    parameters: list[Record]
    cross_validated: Record | None

class Cause(Record):
    kind: str
    description: str
    set: list[str]

class Diagnose(_Warned):
    verdict: Literal["healthy", "degraded", "unclear"]
    summary: str
    suspect_hosts: list[str]
    causes: list[Cause]

class Tune(_Warned):
    jobs: list[Record]
    rules: list[Record]

class Selftest(Result):
    checks: list[Record]

class TopoList(Result):
    presets: list[Record]

class TopoShow(_Warned):
    gpus: int
    links: list[Record]
    paths: list[Record]
    rings: list[list[int]]
