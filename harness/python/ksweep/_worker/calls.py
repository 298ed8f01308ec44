"""One untimed call of a workload or of its reference, and all that a check keeps of it."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import torch

from ksweep._worker.deviation import description, distances, magnitudes
from ksweep._worker.devices import mallopt
from ksweep._worker.gradients import Gradients
from ksweep._worker.protocol import Message, Refusal
from ksweep._worker.tensors import (
    Tensor,
    are_identical,
    dense,
    is_inexact,
    is_plain,
    leaves,
    tensors_in,
)

M_PERTURB = -6
TEXT = (str, type(None))


def _as_tensor(leaf: Any) -> Any:
    """Numbers and arrays become tensors. Anything else will be compared with ==."""
    if isinstance(leaf, float):
        return torch.tensor(leaf, dtype=torch.float64)
    numeric = isinstance(leaf, (int, complex)) or hasattr(leaf, "__array_interface__")
    try:
        return torch.tensor(leaf) if numeric else leaf
    except (TypeError, RuntimeError):  # An array of text, or an integer past 64 bits.
        return leaf.tolist() if hasattr(leaf, "tolist") else leaf


@dataclass
class KeptAnswer:
    values: str
    output: Any  # In the structure that was returned.
    inputs: Any = ()  # The tensors that it was called on.
    gradients: Gradients = field(default_factory=Gradients)
    lazy: str = ""
    sensitivity: dict[int, Tensor] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.outputs = [_as_tensor(leaf) for leaf in leaves(self.output)]

    @property
    def parts(self) -> list[Any]:
        return self.outputs + self.gradients.of_inputs + self.gradients.of_parameters

    def summary(self) -> Message:
        gradients = self.parts[len(self.outputs) :]
        return {
            "type": "answer",
            "outputs": [description(output) for output in self.outputs],
            "gradients": [g if g is None else description(g) for g in gradients],
            "parameters": len(self.gradients.parameters),
            "lazy": self.lazy,
        }

    def distance(self, other: KeptAnswer) -> float:
        """The largest, as a share of its tensor's largest element."""
        farthest = 0.0 if len(self.parts) == len(other.parts) else float("inf")
        for pair in zip(other.parts, self.parts):
            if len(tensors_in(pair)) < 2 or are_identical(*pair):
                continue
            if pair[0].shape != pair[1].shape:
                return float("inf")
            got, want = (dense(tensor.detach()) for tensor in pair)
            share = distances(got, want, {}).max() / magnitudes(want).max()
            farthest = max(farthest, share.nan_to_num(0, float("inf")).item())
        return farthest


@contextlib.contextmanager
def filled_memory(like: list[Tensor]) -> Iterator[None]:
    """New memory has all its bits set. On a GPU that holds for blocks like these."""
    on_gpu = [tensor for tensor in like if tensor.is_cuda and is_plain(tensor)] * 4
    # The caching allocator hands these out next.
    [tensor.new_full((tensor.nbytes,), 255, dtype=torch.uint8) for tensor in on_gpu]
    mallopt(M_PERTURB, 256)  # It fills with the complement of the low byte.
    try:
        yield
    finally:
        mallopt(M_PERTURB, 0)


def in_dtype_of(reference: Callable[..., Any], inputs: Any, widen: bool) -> Callable[..., Any]:
    """A module is cast to float64, or back from it to the inputs' dtype."""
    module: Any = reference
    if not isinstance(module, torch.nn.Module):
        return reference
    held = {t.dtype for t in (*module.parameters(), *module.buffers()) if is_inexact(t)}
    given = [tensor.dtype for tensor in tensors_in(inputs) if tensor.is_floating_point()]
    narrows = held == {torch.float64} and given and not widen
    dtype = given[0] if narrows else torch.float64
    if not (widen or narrows) or held <= {dtype} or any(kind.is_complex for kind in held):
        return reference
    cast: Callable[..., Any] = copy.deepcopy(module).to(dtype)
    return cast


def read_verdict(result: Any) -> tuple[bool, str]:
    """What a scenario's own check returned: whether it passed, and its message."""
    passed, message = result, ""
    if isinstance(result, (tuple, list)) and len(result) == 2 and isinstance(result[1], TEXT):
        passed, message = result[0], result[1] or ""
    shape = getattr(passed, "shape", None)
    is_one = shape is not None and all(size == 1 for size in shape)
    if result is None or is_one or (shape is None and not hasattr(passed, "__iter__")):
        return result is None or bool(passed), " ".join(message.split())
    raise Refusal(
        f"the check returned {type(result).__name__} {result!r:.60}, which is no verdict; "
        "return None, a bool, or (bool, message)"
    )
