"""Predicts how long HPC and AI communication takes, and why.

Each command of `simgoal` is a function, and its flags are the keywords:

>>> import simgoal
>>> table = simgoal.predict("allreduce", topo="h100", nodes=2)
>>> table.points[-1].bytes
17179869184

A `Result` has the keys of the command's JSON as attributes. A `Topology` goes wherever a
topology's name does, and a `Schedule` wherever an input file does. A refusal raises `Error`.
"""

from simgoal._commands import (
    calibrate,
    check,
    convert,
    diagnose,
    explain,
    gen,
    grids,
    predict,
    run,
    selftest,
    sweep,
    topo,
    topo_import,
    topo_list,
    topo_show,
    train,
    tune,
    validate,
)
from simgoal._errors import Error, SimulationWarning
from simgoal._native import VERSION as _VERSION
from simgoal._result import Record, Result
from simgoal._schedule import Operation, Schedule
from simgoal._topology import Topology

__version__ = _VERSION

__all__ = [
    "Error",
    "Operation",
    "Record",
    "Result",
    "Schedule",
    "SimulationWarning",
    "Topology",
    "calibrate",
    "check",
    "convert",
    "diagnose",
    "explain",
    "gen",
    "grids",
    "predict",
    "run",
    "selftest",
    "sweep",
    "topo",
    "topo_import",
    "topo_list",
    "topo_show",
    "train",
    "tune",
    "validate",
]

# Tracebacks, help() and pickles then use the public names.
for _name in __all__:
    globals()[_name].__module__ = __name__
