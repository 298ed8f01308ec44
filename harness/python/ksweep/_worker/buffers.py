"""The buffers of modules, which are part of an answer if the reference writes them."""

from __future__ import annotations

from collections import Counter
from typing import Any, NamedTuple

from ksweep._worker.modules import Reached, plain_name
from ksweep._worker.tensors import Tensor, are_identical, is_plain

State = dict[str, Tensor]
#: A frozen parameter counts as a buffer up to this size. Copying a frozen model costs too much.
MOST_FROZEN = 2**18


class Slot(NamedTuple):
    """Where a module keeps a buffer. A call may put another tensor there."""

    module: Any
    key: str

    @property
    def tensor(self) -> Tensor:
        return getattr(self.module, self.key)

    def holds(self, values: Tensor) -> bool:
        return self.tensor is not None and are_identical(self.tensor, values.to(self.tensor))

    def load(self, values: Tensor) -> None:
        if self.tensor is None or self.tensor.shape != values.shape:
            setattr(self.module, self.key, values.clone())
        elif not self.holds(values):
            self.tensor.data.copy_(values)


def slots_in(roots: Any) -> dict[str, Slot]:
    """A name that several modules have gets a number, from its second on."""
    slots: dict[str, Slot] = {}
    counts: Counter[str] = Counter()
    for outer in Reached(roots).modules:
        owners = dict(outer.named_modules())
        frozen = (
            p
            for p in outer.named_parameters()
            if not p[1].requires_grad and p[1].numel() <= MOST_FROZEN
        )
        for kind, named in (("buffer", outer.named_buffers()), ("parameter", frozen)):
            for path, tensor in named:
                owner, _, key = path.rpartition(".")
                if is_plain(tensor) and owner in owners:
                    counts[name := f"{kind} {plain_name(path)}"] += 1
                    numbered = name if counts[name] == 1 else f"{name} ({counts[name]})"
                    slots[numbered] = Slot(owners[owner], key)
    return slots


def _partners(ours: dict[str, Slot], theirs: dict[str, Slot]) -> dict[str, Slot]:
    """Our buffers under the reference's names.

    Of those with one key and one shape, both sides must have the same names or just one each.
    """

    def by_kind(slots: dict[str, Slot]) -> dict[object, list[str]]:
        kinds: dict[object, list[str]] = {}
        for name, slot in slots.items():
            kinds.setdefault((slot.key, slot.tensor.shape), []).append(name)
        return kinds

    partners, our_kinds = {}, by_kind(ours)
    for kind, names in by_kind(theirs).items():
        own = our_kinds.get(kind, [])
        if len(own) == len(names) == 1:
            partners[names[0]] = ours[own[0]]
        elif set(own) == set(names):
            partners |= {name: ours[name] for name in names}
    return partners


class Buffers:
    """Gives both sides, before each call, the buffers that the reference started with."""

    def __init__(self, our_roots: Any = (), their_roots: Any = (), rebuilt_roots: Any = ()) -> None:
        """`rebuilt_roots` are ours as the scenario makes them, before any call."""
        theirs = slots_in(their_roots)
        self.initial = {name: slot.tensor.detach().clone() for name, slot in theirs.items()}
        self._ours = _partners(slots_in(our_roots), theirs) if theirs else {}
        rebuilt = _partners(slots_in(rebuilt_roots), theirs) if self._ours else {}
        self._start_alike = {
            name
            for name, slot in rebuilt.items()
            if slot != self._ours.get(name) and slot.holds(self.initial[name])
        }
        #: Those that the reference writes, once it has run. Our others may be packed in any way.
        self.written: set[str] | None = None

    def _compared(self) -> dict[str, Slot]:
        return {
            n: slot for n, slot in self._ours.items() if self.written is None or n in self.written
        }

    def need_reference(self) -> bool:
        """Whether only a call of the reference can tell which of ours to load."""
        ours = self._ours.items()
        return self.written is None and not all(slot.holds(self.initial[n]) for n, slot in ours)

    def load_ours(self) -> State:
        """Returns what they then hold."""
        for name, slot in self._compared().items():
            slot.load(self.initial[name])
        return {name: self.initial[name].to(slot.tensor) for name, slot in self._compared().items()}

    def read_ours(self) -> State:
        return {n: slot.tensor for n, slot in self._compared().items() if slot.tensor is not None}

    def load_theirs(self, roots: Any) -> None:
        for name, slot in self._slots_of(roots).items():
            slot.load(self.initial[name])

    def read_theirs(self, roots: Any) -> State:
        return {name: slot.tensor for name, slot in self._slots_of(roots).items()}

    def _slots_of(self, roots: Any) -> dict[str, Slot]:
        found = slots_in(roots) if self.initial else {}
        return {name: slot for name, slot in found.items() if name in self.initial}

    def started_alike(self) -> bool:
        """Whether the workload's very first call had the reference's values in those it writes."""
        return (self.written or set()) & self._ours.keys() <= self._start_alike

    def are_workspaces(self, varied: list[str]) -> bool:
        """Whether the workload alone has overwritten one of the buffers that got other values."""
        own = (name for name in self._ours if name not in (self.written or ()))
        return any(
            name.partition(" ")[2] in varied and not self._ours[name].holds(self.initial[name])
            for name in own
        )
