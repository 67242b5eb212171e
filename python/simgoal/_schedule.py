"""What every rank does, as an object."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

from simgoal import _native
from simgoal._call import Call, Lendable
from simgoal._errors import Error
from simgoal._values import Path, Quantity, as_text

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from simgoal._keywords import ConvertKeywords


class Operation(NamedTuple):
    """One operation of a schedule. A receive's `peer` or `tag` is None if it matches any."""

    rank: int
    #: Counted from 0 within its rank.
    position: int
    #: "send", "recv" or "calc". GPU collectives also have "overhead", "copy", "reduce",
    #: "multicast" and "switch-reduce".
    kind: str
    peer: int | None
    tag: int | None
    bytes: int | None
    duration_ns: float | None


class Schedule(Lendable):
    """The operations of each rank, which any function takes in place of an input file.

    >>> schedule = Schedule(2)
    >>> work = schedule.calc(0, "50us")
    >>> send = schedule.send(0, 1, "1MiB", after=work)
    >>> recv = schedule.recv(1, 0, "1MiB")

    `Schedule.read` and `simgoal.gen` give one too, which can be changed in the same way. An
    operation waits only for those in `after`. `lane` is GOAL's `cpu`: lanes run side by side.
    """

    _FLAGS = ("input", "file", "filename")
    _held: _native.Schedule

    def __init__(self, ranks: int, name: str = "schedule") -> None:
        self._held = _native.Schedule(max(ranks, 0))
        self.name = name

    @classmethod
    def read(cls, path: Path, *others: Path, **flags: Unpack[ConvertKeywords]) -> Schedule:
        """Reads an input of any format, with the keywords of `convert`.

        GOAL and MPI traces suit any machine. Other formats are laid out for `topo`.
        """
        call = Call("convert", [path, *others], {**flags, "out": "-"})
        return cls._of(call.schedule(), os.path.basename(path) or "schedule")

    @classmethod
    def _of(cls, native: _native.Schedule, name: str) -> Schedule:
        schedule = cls.__new__(cls)
        schedule._held, schedule.name = native, name
        return schedule

    @property
    def ranks(self) -> int:
        """The number of ranks."""
        return self._held.extent()[0]

    def __len__(self) -> int:
        """The number of operations on all ranks together."""
        return self._held.extent()[1]

    def operations(self, rank: int) -> list[Operation]:
        """Those of one rank, in the order in which they were added."""
        listed = enumerate(self._held.operations(_natural("rank", rank)))
        return [Operation(rank, position, *fields) for position, fields in listed]

    def send(
        self,
        rank: int,
        to: int,
        size: Quantity,
        *,
        tag: int = 0,
        after: Operation | Iterable[Operation] = (),
        lane: int = 0,
        nic: int = 0,
    ) -> Operation:
        """Adds a send from `rank` to `to`."""
        return self._add(rank, ("send", as_text(size)), (to, tag), (lane, nic), after)

    def recv(
        self,
        rank: int,
        source: int | None,
        size: Quantity,
        *,
        tag: int | None = 0,
        after: Operation | Iterable[Operation] = (),
        lane: int = 0,
        nic: int = 0,
    ) -> Operation:
        """Adds a receive on `rank`. A `source` or a `tag` of None matches any."""
        return self._add(rank, ("recv", as_text(size)), (source, tag), (lane, nic), after)

    def calc(
        self,
        rank: int,
        duration: Quantity,
        *,
        after: Operation | Iterable[Operation] = (),
        lane: int = 0,
    ) -> Operation:
        """Adds local work on `rank`. A bare number is nanoseconds."""
        return self._add(rank, ("calc", as_text(duration)), (None, None), (lane, 0), after)

    def _add(
        self,
        rank: int,
        work: tuple[str, str],
        envelope: tuple[int | None, int | None],
        resources: tuple[int, int],
        after: Operation | Iterable[Operation],
    ) -> Operation:
        earlier = [after] if isinstance(after, Operation) else list(after)
        _check_rank(rank, earlier)
        for name, number in zip(("peer", "tag", "lane", "nic"), envelope + resources, strict=True):
            _natural(name, number or 0)
        awaited = [operation.position for operation in earlier]
        position, fields = self._held.add(
            _natural("rank", rank), work, envelope, resources, awaited
        )
        return Operation(rank, position, *fields)

    def requires(self, later: Operation, earlier: Operation) -> None:
        """`later` starts after `earlier` has finished."""
        _check_rank(later.rank, [earlier])
        self._held.depend(later.rank, later.position, earlier.position, False)

    def irequires(self, later: Operation, earlier: Operation) -> None:
        """`later` starts after `earlier` has started."""
        _check_rank(later.rank, [earlier])
        self._held.depend(later.rank, later.position, earlier.position, True)

    def resize(self, operation: Operation, amount: Quantity) -> Operation:
        """Gives an operation another size, or a calc another duration."""
        place = (operation.rank, operation.position)
        fields = self._held.resize(place, as_text(amount))
        return Operation(operation.rank, operation.position, *fields)

    def copy(self) -> Schedule:
        """A schedule that can be changed without changing this one."""
        return self._of(self._held.copy(), self.name)

    __copy__ = copy

    def save(self, path: Path) -> None:
        """Writes GOAL text (.goal), txt2bin's format (.bin) or Chakra traces (.et)."""
        Call("convert", [self], {"out": path}).run()

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Schedule):
            return NotImplemented
        return self._held.dump() == other._held.dump()

    def _label(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return f"<Schedule {self.name}, ranks={self.ranks}, operations={len(self)}>"

    def __getstate__(self) -> dict[str, Any]:
        return {"name": self.name, "content": self._held.dump(), "layout": self._held.layout()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._held = _native.Schedule.from_bytes(state["content"], state["layout"])
        self.name = state["name"]


def _natural(name: str, number: int) -> int:
    if number < 0:
        raise Error(f"a {name} is 0 or more, not {number}")
    return number


def _check_rank(rank: int, earlier: list[Operation]) -> None:
    for operation in earlier:
        if operation.rank != rank:
            message = f"an operation of rank {rank} cannot wait for one of rank {operation.rank}"
            raise Error(f"{message}\nhint: ranks wait for each other by a send and a receive")
