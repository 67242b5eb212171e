"""The command line's flags as keywords, read from its parser."""

import difflib
import functools
import inspect
import json
import textwrap
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from simgoal import _native
from simgoal._errors import ArgumentError

Function = TypeVar("Function", bound=Callable[..., Any])


class Flag(NamedTuple):
    name: str
    short: str | None
    aliases: list[str]
    help: str
    heading: str
    value_name: str | None
    choices: list[str]
    default: str | None
    is_switch: bool
    is_list: bool
    is_path: bool
    is_positional: bool
    is_hidden: bool

    def keywords(self) -> list[str]:
        """Those that the help shows."""
        return [name.replace("-", "_") for name in (self.short, self.name) if name]

    def description(self) -> str:
        choices = f" [one of: {', '.join(self.choices)}]" if self.choices else ""
        default = f" [default: {self.default}]" if self.default else ""
        return f"{self.help}{choices}{default}"


@functools.cache
def commands() -> dict[str, list[Flag]]:
    described = json.loads(_native.describe_commands())
    return {command: [Flag(**flag) for flag in flags] for command, flags in described.items()}


@functools.cache
def by_keyword(command: str) -> dict[str, Flag]:
    return {
        keyword.replace("-", "_"): flag
        for flag in commands()[command]
        for keyword in flag.keywords() + flag.aliases
    }


def find(command: str, keyword: str) -> Flag:
    known = by_keyword(command)
    if keyword in known:
        return known[keyword]
    near = difflib.get_close_matches(keyword, known, n=1, cutoff=0.55)
    function = command.replace(" ", "_")
    hint = f"did you mean `{near[0]}`?" if near else f"help(simgoal.{function}) lists them"
    raise ArgumentError(f"{function}() has no keyword `{keyword}`\nhint: {hint}")


def shown(command: str) -> list[Flag]:
    return [flag for flag in commands()[command] if not (flag.is_hidden or flag.is_positional)]


def documented(function: Function) -> Function:
    """Puts the flags of the command of that name into a function's signature and docstring."""
    flags = shown(function.__name__.replace("_", " "))
    own = inspect.signature(function).parameters.values()
    parameters = {
        it.name: it.replace(annotation=it.empty) for it in own if it.kind != it.VAR_KEYWORD
    }
    sections: dict[str, list[str]] = {}
    for flag in flags:
        for keyword in flag.keywords():
            parameter = inspect.Parameter(keyword, inspect.Parameter.KEYWORD_ONLY, default=None)
            parameters.setdefault(keyword, parameter)
        entry = f"    {', '.join(flag.keywords())}: {flag.value_name or 'bool'}"
        sections.setdefault(flag.heading, []).append(f"{entry}\n{_wrapped(flag.description())}")
    listed = ["\n".join([f"{heading}:", *entries]) for heading, entries in sections.items()]
    function.__doc__ = "\n\n".join([inspect.getdoc(function) or "", *listed])
    vars(function)["__signature__"] = inspect.Signature(list(parameters.values()))
    return function


@functools.cache
def _wrapped(text: str) -> str:
    return textwrap.fill(text, 88, initial_indent=" " * 8, subsequent_indent=" " * 8)
