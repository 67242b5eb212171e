"""Failures and warnings."""

import inspect
import warnings
from collections.abc import Iterable


class Error(Exception):
    """A failure, with the message that the command line prints.

    `kind` is "refused" for bad usage or a bad input, "stuck" for a schedule that cannot finish,
    "failed" for a real run that failed, and "other-rank" under MPI on all ranks but 0.
    """

    def __init__(self, message: str, kind: str = "refused") -> None:
        super().__init__(message)
        self.kind = kind


class ArgumentError(Error, TypeError):
    """A keyword that does not exist, or a value of the wrong type."""


class SimulationWarning(UserWarning):
    """What the command line prints after `warning:`."""


def warn(messages: Iterable[str]) -> None:
    """Issues each from the line that called into this package."""
    level, frame = 1, inspect.currentframe()
    while frame and frame.f_globals.get("__package__") == __package__:
        level, frame = level + 1, frame.f_back
    for message in messages:
        warnings.warn(message, SimulationWarning, stacklevel=level)
