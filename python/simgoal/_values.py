"""Python values as the text that a flag takes."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypeAlias

from simgoal._errors import ArgumentError

Path: TypeAlias = str | os.PathLike[str]
#: Text with a unit, such as "2us" or "1MiB", or a number of nanoseconds or bytes.
Quantity: TypeAlias = str | float
Settings: TypeAlias = Mapping[str, Any] | Iterable[str]


def plain(value: Any) -> Any:
    """NumPy's and pandas' numbers and arrays as Python's."""
    return value.tolist() if hasattr(value, "tolist") else value


def is_collection(value: object) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes)


def as_text(value: Any) -> str:
    """A list is parted by commas, and a list of lists as in NCCL_RINGS."""
    value = plain(value)
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, int | float):
        return str(value)
    if isinstance(value, str | bytes | os.PathLike):
        return os.fsdecode(value)
    if not is_collection(value) or isinstance(value, Mapping):
        raise ArgumentError(f"expected text, a number or a path, not {type(value).__name__}")
    items = [plain(item) for item in value]
    if any(map(is_collection, items)):
        return "|".join(as_text(item).replace(",", " ") for item in items)
    return ",".join(map(as_text, items))


def as_settings(settings: Settings, prefix: str = "") -> Iterator[tuple[str, str]]:
    """The keys and values of `--set`, from a dict, which may nest, or from "KEY=VALUE" texts."""
    if not isinstance(settings, Mapping):
        for setting in settings if is_collection(settings) else [settings]:
            key, has_value, value = as_text(setting).partition("=")
            if not has_value:
                raise ArgumentError(f'`{key}` is no setting; write set={{"KEY": VALUE}}')
            yield key, value
        return
    for key, given in settings.items():
        if isinstance(given, Mapping):
            yield from as_settings(given, f"{prefix}{key}.")
        elif is_collection(given := plain(given)):
            # A JSON array of numbers or texts is also TOML.
            yield f"{prefix}{key}", json.dumps([plain(item) for item in given])
        else:
            yield f"{prefix}{key}", as_text(given)
