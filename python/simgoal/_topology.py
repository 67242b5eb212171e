"""A machine as an object."""

from __future__ import annotations

import copy
import json
from typing import Any

from simgoal import _native
from simgoal._call import Lendable
from simgoal._errors import ArgumentError, warn
from simgoal._values import Path, Settings, as_settings

KEYWORDS = ("nodes", "ranks_per_node", "placement", "rank_is", "L", "o", "g", "G", "O", "S")


class Topology(Lendable):
    """A machine, which any function takes as `topo`.

    >>> cluster = Topology("h100", nodes=64, set={"network.oversubscription": 2})
    >>> cluster["network.bandwidth"] = "800Gb/s"
    >>> larger = cluster.replace(nodes=128)

    `topo` is a preset or a file, and without it the machine is flat. `set` takes the keys of
    `--set`. The other keywords are `nodes`, `ranks_per_node`, `placement` and `rank_is`, and for
    a flat machine `L`, `o`, `g`, `G`, `O` and `S`. A sweep's rows call it by `name`, or else by
    its source and its changes.
    """

    _FLAGS = ("topo", "topology", "preset")
    _held: _native.Topology

    def __init__(
        self,
        topo: Path | None = None,
        *,
        set: Settings = (),
        name: str | None = None,
        **keys: Any,
    ) -> None:
        loaded = _native.Topology.load(topo)
        self._start(loaded.origin(), loaded.to_toml(), name)
        self.update(set, **keys)

    @classmethod
    def from_toml(cls, text: str, name: str = "topology") -> Topology:
        """Reads the content of a topology file."""
        topology = cls.__new__(cls)
        topology._start(name, text, None)
        return topology

    def _start(self, origin: str, text: str, name: str | None) -> None:
        self.name = name
        self._held = _native.Topology.parse(origin, text)
        # A pickle repeats these steps, because a file would lose the placement.
        self._source = (origin, text)
        self._changes: tuple[list[tuple[str, str]], ...] = ()

    def update(self, set: Settings = (), **keys: Any) -> None:
        """Changes several values at once, or none if their combination is refused."""
        for key in keys:
            if key not in KEYWORDS:
                hint = f"hint: the keywords are {', '.join(KEYWORDS)}; other keys go in `set`"
                raise ArgumentError(f"a Topology has no keyword `{key}`\n{hint}")
        given = {key: value for key, value in keys.items() if value is not None}
        if settings := [*as_settings(given), *as_settings(set)]:
            self._held = self._held.changed(settings)
            self._changes += (settings,)

    def replace(self, set: Settings = (), *, name: str | None = None, **keys: Any) -> Topology:
        """A copy with these changes."""
        changed = copy.copy(self)
        changed.name = name
        changed.update(set, **keys)
        return changed

    def keys(self) -> list[str]:
        """The keys to which its file gives a value. The others have their defaults."""
        return self._held.keys()

    def __getitem__(self, key: str) -> Any:
        value = self._held.value(key)
        if value is None:
            raise KeyError(key)
        return json.loads(value)

    def __setitem__(self, key: str, value: Any) -> None:
        self.update({key: value})

    def __contains__(self, key: str) -> bool:
        return self._held.value(key) is not None

    def to_toml(self) -> str:
        """Its file, with the comments, and with every change but those of placement."""
        return self._held.to_toml()

    def save(self, path: Path) -> None:
        """Writes that file, which the command line takes as `--topo`."""
        self._held.save(path)
        if Topology.from_toml(self.to_toml()) != self:
            warn(["a topology's file holds neither `nodes` nor the placement; give them again"])

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Topology):
            return NotImplemented
        return self._held.fingerprint() == other._held.fingerprint()

    def _label(self) -> str:
        origin = self._source[0].removeprefix("preset ").removeprefix("file ")
        changes = dict(setting for settings in self._changes for setting in settings)
        return self.name or " ".join([origin, *(f"{key}={it}" for key, it in changes.items())])

    def __repr__(self) -> str:
        return f"<Topology {self._label()}>"

    def __copy__(self) -> Topology:
        same = type(self).__new__(type(self))
        vars(same).update(vars(self))
        return same

    def __getstate__(self) -> dict[str, Any]:
        return {"name": self.name, "source": self._source, "changes": self._changes}

    def __setstate__(self, state: dict[str, Any]) -> None:
        origin, text = state["source"]
        self._start(origin, text, state["name"])
        for settings in state["changes"]:
            self.update(dict(settings))
