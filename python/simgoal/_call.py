"""Turns a function's arguments into the words of a command line."""

import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from simgoal import _flags, _native
from simgoal.__main__ import PROGRAM
from simgoal._errors import ArgumentError, warn
from simgoal._values import as_settings, as_text, is_collection, plain


class Lendable:
    """An object that a command takes in place of a file."""

    #: The flags that take it.
    _FLAGS: tuple[str, ...]
    _held: Any

    def _label(self) -> str:
        """What results and messages call it."""
        raise NotImplementedError


class Call:
    """A command line, with the objects for which some of its words stand."""

    def __init__(self, command: str, subjects: Iterable[Any], keywords: Mapping[str, Any]) -> None:
        self.lent: list[tuple[str, object]] = []
        flags = [(_flags.find(command, keyword), value) for keyword, value in keywords.items()]
        positional = [flag for flag in _flags.commands()[command] if flag.is_positional]
        flags[:0] = [(positional[0], subject) for subject in subjects]
        self.words = command.split()
        for flag, value in flags:
            try:
                self.words += [] if value is None else self._words(flag, value)
            except ArgumentError as error:
                raise ArgumentError(f"{flag.keywords()[-1]}: {error}") from None

    def run(self) -> _native.Response:
        response = _native.run(PROGRAM, self.words, self.lent)
        warn(response.warnings())
        return response

    def schedule(self) -> _native.Schedule:
        schedule = _native.schedule(self.words, self.lent)
        warn(schedule.warnings())
        return schedule

    def _words(self, flag: _flags.Flag, value: Any) -> list[str]:
        if flag.is_switch:
            if plain(value) not in (True, False):
                raise ArgumentError(f"expected True or False, not {value!r}")
            return [f"--{flag.name}"] if value else []
        texts = self._texts(flag, value)
        if flag.is_positional:
            return [f"./{text}" if text.startswith("-") and text != "-" else text for text in texts]
        return [f"--{flag.name}={text}" for text in texts]

    def _texts(self, flag: _flags.Flag, value: Any) -> Iterator[str]:
        if flag.name == "set":
            yield from (f"{key}={text}" for key, text in as_settings(value))
        elif flag.name == "vary" and isinstance(value, Mapping):
            for key, values in value.items():
                yield f"{key}={','.join(self._text(key, it) for it in _each(values))}"
        else:
            yield from (
                self._text(flag.name, it) for it in (_each(value) if flag.is_list else [value])
            )

    def _text(self, flag: str, value: Any) -> str:
        if isinstance(value, Lendable):
            if flag not in value._FLAGS:
                raise ArgumentError(f"a {type(value).__name__} goes to `{value._FLAGS[0]}`")
            return self._lend(value._label(), value._held)
        if _is_data_frame(value):
            return self._lend("DataFrame", value.to_csv(index=flag == "matrix").encode())
        if flag == "matrix" and is_collection(value):
            return self._lend("matrix", _matrix_csv(value).encode())
        return as_text(value)

    def _lend(self, name: str, content: object) -> str:
        # In a sweep, commas part values and colons make ranges.
        name = name.replace(",", " ").replace(":", "/")
        taken = {word for word, _ in self.lent}
        word = f"<{name}>" if f"<{name}>" not in taken else f"<{name} #{len(taken) + 1}>"
        self.lent.append((word, content))
        return word


def _is_data_frame(value: object) -> bool:
    return hasattr(value, "to_csv") and hasattr(value, "columns")


def _each(value: Any) -> Iterable[Any]:
    return value if is_collection(value) and not _is_data_frame(value) else [value]


def _matrix_csv(rows: Any) -> str:
    """The reader would take a spare row or column for labels, and likewise a NaN."""
    rows = [list(row) if is_collection(row) else [] for row in plain(rows)]
    if any(len(row) != len(rows) for row in rows):
        raise ArgumentError("expected a square matrix, with a row and a column for each rank")
    if any(isinstance(size, float) and not math.isfinite(size) for row in rows for size in row):
        raise ArgumentError("NaN or infinity is not a whole number of bytes")
    return "".join(",".join(map(as_text, row)) + "\n" for row in rows)
