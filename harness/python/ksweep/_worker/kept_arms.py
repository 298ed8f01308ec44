"""The answers of arms, in files that outlast the worker which examined them."""

from __future__ import annotations

import math

import torch

from ksweep._worker.deviation import deviation, distances
from ksweep._worker.pieces import fill, working_device
from ksweep._worker.protocol import Message
from ksweep._worker.reference_store import ReferenceStore
from ksweep._worker.shelf import Shelf
from ksweep._worker.tensors import Tensor, dense

Parts = dict[str, Tensor]
KEY = bytes(32)


def _load(path: str) -> tuple[Parts, Parts]:
    kept: tuple[Parts, Parts] | None = ReferenceStore(path).get(KEY, {})
    if kept is None:
        raise MemoryError(
            "its answer does not fit the temporary folder; set TMPDIR to a larger one"
        )
    return kept


def keep_arm(path: str, own: Parts, wide: Parts) -> None:
    """`wide` has the parts in float64, as far as there are any."""
    wider = {name: twin for name, twin in wide.items() if twin.dtype != own[name].dtype}
    ReferenceStore(path).put(KEY, (own, own | wider), {})
    _load(path)


def _own_errors(own: Tensor, wide: Tensor, shelf: Shelf) -> Tensor:
    own, wide = dense(own), dense(wide)
    errors = shelf.zeros(wide.shape, torch.float32, working_device(own, wide))
    return fill(errors, lambda a, b: distances(a, b, {}).nan_to_num_(0, math.inf), own, wide)


def compare_arms(request: Message) -> Message:
    actual = _load(request["actual"])[request["both_wide"]]
    own, wide = _load(request["expected"])
    shelf, found = Shelf(request["shelving"]), []
    for tolerance, name in zip(request["tolerances"], request["expected_parts"]):
        errors = (
            _own_errors(own[name], wide[name], shelf) if tolerance["sensitivity_weight"] else None
        )
        pair = actual[tolerance["part"]], wide[name]
        found.append(deviation(*pair, tolerance, request["underflow"], errors))
    return {"type": "deviations", "deviations": found}
