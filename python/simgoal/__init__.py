"""Predicts how long HPC and AI communication takes, and why.

Each command of `simgoal` is a function, and its flags are the keywords:

>>> import simgoal
>>> table = simgoal.predict("allreduce", topo="h100", nodes=2)
>>> table.points[-1].bytes
17179869184

A `Result` has the keys of the command's JSON as attributes. A `Topology` goes wherever a
topology's name does, and a `Schedule` wherever an input file does. A refusal raises `Error`.
"""

import importlib

from simgoal._native import VERSION as _VERSION

TYPE_CHECKING = False
if TYPE_CHECKING:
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

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        """Loads the package at its first use, since the command needs none of it."""
        if name not in __all__:
            raise AttributeError(f"module 'simgoal' has no attribute '{name}'")
        for module in ("_commands", "_errors", "_result", "_schedule", "_topology"):
            for public, value in vars(importlib.import_module(f"simgoal.{module}")).items():
                if public in __all__:
                    # Tracebacks, help() and pickles then use the public names.
                    value.__module__ = __name__
                    globals()[public] = value
        return globals()[name]

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
