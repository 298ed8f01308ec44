"""Other values for the weights that start as a constant, such as ones, which hides any misuse."""

from __future__ import annotations

import contextlib
import zlib
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import torch
from torch.utils.weak import WeakIdKeyDictionary

from ksweep._scenario import Workload
from ksweep._worker.modules import Reached
from ksweep._worker.passes import steps_of
from ksweep._worker.structures import tensors_in
from ksweep._worker.tensors import Tensor, is_plain
from ksweep._worker.variations import constant_of, fill_varied

#: Weights that could stand for each other: their constant in bfloat16, and their sizes but 1.
Group = tuple[float, tuple[int, ...]]
Weights = list[tuple[str, Tensor]]


def _groups_in(roots: Any) -> defaultdict[Group, Weights]:
    groups: defaultdict[Group, Weights] = defaultdict(list)
    for name, weight in Reached(roots).weights():
        # A mask has no other valid values.
        if "mask" not in name.lower() and (constant := constant_of(weight)) is not None:
            rounded = torch.tensor(constant, dtype=torch.bfloat16, device="cpu").item()
            groups[rounded, tuple(size for size in weight.shape if size != 1)].append(
                (name, weight)
            )
    return groups


def _labels(ours: Weights, theirs: Weights) -> dict[str, str]:
    """For each name whose weights can be varied, a label. Equal labels get equal values."""
    our_names, their_names = ({name for name, _ in side} for side in (ours, theirs))
    own = [weight for _, weight in ours if not any(weight is other for _, other in theirs)]
    if our_names != their_names and len(own) <= len(theirs):
        return dict.fromkeys(our_names | their_names, "")  # Any of them may match any other.
    # The workload's surplus may be a workspace, which must stay as it is.
    is_matched = our_names == their_names or (their_names < our_names and len(own) == len(ours))
    return {name: name for name in their_names} if is_matched else {}


def _declared_inputs(workload: Workload) -> Any:
    return () if callable(workload.inputs) else workload.inputs


def _judging_side(workload: Workload) -> Any:
    return [workload.check or workload.reference, _declared_inputs(workload)]


class ConstantWeights:
    """Varies those of the timed workload, and then the same ones whenever the case is made anew."""

    def __init__(self, undo: contextlib.ExitStack) -> None:
        self.varied: list[str] = []
        self.left: list[str] = []
        self._labels: dict[Group, dict[str, str]] = {}
        self._changed = WeakIdKeyDictionary()  # Each tensor's constant.
        undo.callback(self._fill_constants)  # A module may outlive the case.

    def in_timed(self, timed: Workload) -> None:
        ours = _groups_in([steps_of(timed), _declared_inputs(timed)])
        theirs = _groups_in(_judging_side(timed))
        for group in sorted({*ours, *theirs}):
            # One side may keep as ones what the other keeps as zeros, to which it adds one.
            other = (1 - group[0], group[1])
            is_converted = not ours[group] and ours[other] and not theirs[other]
            labels = self._labels[group] = (
                {} if is_converted else _labels(ours[group], theirs[group])
            )
            for name, weight in ours[group] + theirs[group]:
                names = self.varied if name in labels else self.left
                if (text := name or f"a parameter of shape {list(weight.shape)}") not in names:
                    names.append(text)
                self._vary(group, name, weight)

    def _vary(self, group: Group, name: str, weight: Tensor) -> None:
        if (label := self._labels.get(group, {}).get(name)) is not None:
            self._changed.setdefault(weight, weight.detach()[(0,) * weight.dim()].item())
            # The case's seed plays no part, so a kernel may pack these once for all new values.
            seed = zlib.crc32(f"{group} {label}".encode())
            # Both sides get the same values, whichever dimensions of one element each has.
            fill_varied(weight.data.squeeze(), group[0], seed)

    def _vary_in(self, roots: Any) -> None:
        for group, weights in _groups_in(roots).items() if self.varied else ():
            for name, weight in weights:
                self._vary(group, name, weight)

    def in_workload(self, workload: Workload) -> Workload:
        self._vary_in([steps_of(workload), _judging_side(workload)])
        return workload

    def in_inputs(self, inputs: tuple[Any, ...]) -> tuple[Any, ...]:
        self._vary_in(
            [t for t in tensors_in(inputs) if isinstance(t, torch.nn.Parameter) and is_plain(t)]
        )
        return inputs

    def _fill_constants(self) -> None:
        with contextlib.suppress(RuntimeError):  # The GPU may be lost, and the worker with it.
            for weight, constant in list(self._changed.items()):
                weight.data.fill_(constant)

    @contextlib.contextmanager
    def as_built(self) -> Iterator[None]:
        held = [(weight, weight.detach().clone()) for weight in list(self._changed)]
        self._fill_constants()
        try:
            yield
        finally:
            for weight, values in held:
                weight.data.copy_(values)
