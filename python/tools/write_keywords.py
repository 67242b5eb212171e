"""Writes simgoal/_keywords.pyi from the installed package's flags. Run it after they change.

The functions take a new flag without this; only editors and type checkers need the file.
"""

from pathlib import Path

import simgoal
from simgoal import _flags

STUB = Path(__file__).parents[1] / "simgoal" / "_keywords.pyi"

HEADER = '''"""The keywords of each function. write_keywords.py writes this file."""

from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias, TypedDict

from simgoal._values import Path, Quantity, Settings

# Also a DataFrame, an array, a Topology or a Schedule, where the flag takes one.
_File: TypeAlias = Path | Any
'''

#: The parameters that a function declares itself.
DECLARED = {"gen": ("pattern", "out"), "convert": ("out",)}

BY_NAME = {
    "set": "Settings",
    "vary": "Mapping[str, Any] | Iterable[str]",
    "sbatch": "Iterable[str]",
}
BY_VALUE_NAME = {
    None: "bool",
    "BOOL": "bool",
    "N": "int",
    "RANK": "int",
    "N,...": "int | Iterable[int]",
    "NAME": "str",
    "ORDER": "str | Iterable[int]",
    "X.Y.Z.T": "str | Iterable[int]",
    "RINGS|FILE.xml": "Path | Iterable[Iterable[int]]",
}


def annotation(flag: _flags.Flag) -> str:
    if flag.name in BY_NAME:
        return BY_NAME[flag.name]
    if flag.name in ("topo", "preset", "measured", "baseline", "matrix", "filename"):
        return "_File"
    if flag.value_name in BY_VALUE_NAME:
        return BY_VALUE_NAME[flag.value_name]
    if flag.is_path or "FILE" in (flag.value_name or ""):
        return "Path"
    return "str" if flag.choices else "Quantity"


def camel_case(words: str) -> str:
    return "".join(word.capitalize() for word in words.replace("-", " ").split())


def stub() -> str:
    """A flag that several commands share is written once, in a class that they all extend."""
    commands = [name for name in _flags.commands() if name.replace(" ", "_") in simgoal.__all__]
    commands.remove("topo")
    users: dict[tuple[str, str], list[str]] = {}
    for command in commands:
        for flag in _flags.shown(command):
            if flag.name not in DECLARED.get(command, ()):
                about = flag.description().replace("\\", "\\\\").replace('"', "'")
                lines = (
                    f'    {it}: {annotation(flag)} | None\n    """{about}"""\n'
                    for it in flag.keywords()
                )
                users.setdefault((flag.name, "".join(lines)), []).append(command)
    groups: dict[tuple[str, ...], list[tuple[str, str]]] = {}
    for entry, names in users.items():
        groups.setdefault(tuple(names), []).append(entry)
    bases: dict[str, list[str]] = {command: [] for command in commands}
    classes = []
    for group, entries in groups.items():
        name = f"_{camel_case(group[0])}{camel_case(entries[0][0])}"
        classes.append(
            f"class {name}(TypedDict, total=False):\n" + "".join(it[1] for it in entries)
        )
        for command in group:
            bases[command].append(name)
    classes += [f"class {camel_case(it)}Keywords({', '.join(bases[it])}): ...\n" for it in commands]
    return "\n".join([HEADER, *classes])


if __name__ == "__main__":
    STUB.write_text(stub())
