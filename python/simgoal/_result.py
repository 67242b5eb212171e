"""What a command answered."""

from __future__ import annotations

import csv
import functools
import html
import io
import json
import re
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from simgoal import _native
from simgoal._errors import Error

if TYPE_CHECKING:
    import pandas


class Record(dict[str, Any]):
    """An object within a result: a dict whose keys are also attributes."""

    def __getattr__(self, name: str) -> Any:
        return _attribute(self, name)

    def __dir__(self) -> Iterable[str]:
        return [*self, *super().__dir__()]


def _attribute(record: Record, name: str) -> Any:
    """`class_` is the key `class`, and `from_` is `from`."""
    key = name if name in record else name.removesuffix("_")
    if key not in record:
        raise AttributeError(f"there is no key `{name}`; the keys are {', '.join(record)}")
    return record[key]


_JSON_VALUE = re.compile(r"true|false|-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][+-]?[0-9]+)?")


def _cell(text: str) -> Any:
    """Gives the very numbers of the JSON, which not every version of pandas' reader does."""
    return json.loads(text) if _JSON_VALUE.fullmatch(text) else text or None


class Result:
    """The answer of a command. Its attributes are the keys of the command's JSON.

    It prints as the command's text, and shows as tables and plots in Jupyter.
    """

    def __init__(self, command: str, response: _native.Response, format: str | None = None) -> None:
        self._command = command
        self._response = response
        formatted = response.formatted("json")
        self._json = formatted or json.dumps({"warnings": response.warnings()})
        if not formatted or (format or "").lower() == "loggopsim":
            self._text = response.printed()
        elif format:
            self._text = response.formatted(format) or ""

    @functools.cached_property
    def _record(self) -> Record:
        record: Record = json.loads(self._json, object_hook=Record)
        return record

    @functools.cached_property
    def _text(self) -> str:
        return self._response.formatted("text") or ""

    @functools.cached_property
    def _csv(self) -> str | None:
        return self._response.formatted("csv")

    @functools.cached_property
    def _html(self) -> str | None:
        return self._response.html()

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return _attribute(self._record, name)

    def __getitem__(self, key: str) -> Any:
        return self._record[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._record)

    def __dir__(self) -> Iterable[str]:
        return [*self._record, *super().__dir__()]

    def to_dict(self) -> dict[str, Any]:
        """What `--format json` prints, as plain dicts and lists."""
        answer: dict[str, Any] = json.loads(self._json)
        return answer

    def to_pandas(self, key: str | None = None) -> pandas.DataFrame:
        """The table that `--format csv` prints, or the list under `key`, such as "links"."""
        import pandas

        # In CSV, a grid such as 4.10 would look like a number.
        key = key or ("points" if self._command == "sweep" else None)
        if key:
            return pandas.json_normalize(self.to_dict()[key])
        if self._csv is None:
            raise Error(f"{self._command} has no table")
        header, *rows = csv.reader(io.StringIO(self._csv))
        return pandas.DataFrame([list(map(_cell, row)) for row in rows], columns=header)

    def __repr__(self) -> str:
        return self._text.rstrip("\n") or f"<Result of {self._command}>"

    def _repr_html_(self) -> str:
        return self._html or f"<pre>{html.escape(repr(self))}</pre>"

    def __eq__(self, other: object) -> bool:
        return self._json == other._json if isinstance(other, Result) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._json)

    def __getstate__(self) -> dict[str, Any]:
        state = {**vars(self), "_text": self._text, "_csv": self._csv, "_html": self._html}
        return {name: it for name, it in state.items() if name not in ("_response", "_record")}
