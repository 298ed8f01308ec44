"""Notes the operators that a case calls, as the dispatcher sees them."""

from __future__ import annotations

import contextlib
import json
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from ksweep._worker.drawing import specs_in
from ksweep._worker.live_case import LiveCase
from ksweep._worker.meta import KnownValues, Literals, fused_attention
from ksweep._worker.protocol import Message, real
from ksweep._worker.session import Session
from ksweep._worker.structures import tensors_in
from ksweep._worker.tensors import (
    ENUMERATIONS,
    PLAIN_TYPES,
    Tensor,
    dtype_name,
    is_inexact,
    is_plain,
)
from ksweep._worker.timer import prepare_call

UNRECORDED = "?"
#: Autograd and `torch.tensor` make these calls only because they are being watched.
ARTEFACTS = ("aten::detach", "aten::alias", "aten::lift_fresh", "profiler::")
ATTENTION = "aten::scaled_dot_product_attention"


def _as_attention(function: Any, args: Any, kwargs: Message) -> tuple[Any, Message]:
    """Each device has fused kernels of its own, and this call reaches the right one on any."""
    named = dict(zip((formal.name for formal in function._schema.arguments), args)) | kwargs
    query, key, value = named["query"], named["key"], named["value"]
    options = {name: named.get(name) for name in ("dropout_p", "is_causal", "scale")}
    options["enable_gqa"] = query.size(-3) != key.size(-3)
    masks = tensors_in([named.get("attn_mask"), named.get("attn_bias")])
    return (query, key, value, *masks), {name: given for name, given in options.items() if given}


class Recorder(TorchDispatchMode):
    def __init__(self, device: Any) -> None:
        super().__init__()
        self.is_recording = False
        self.calls: dict[str, Message] = {}
        self._device = device
        self._known = KnownValues()

    def __torch_dispatch__(
        self, function: Any, types: Any, args: Any = (), kwargs: Message | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if any(kind not in PLAIN_TYPES for kind in types):
            return NotImplemented  # A subclass turns it into calls on plain tensors.
        is_noted = self.is_recording and not function.name().startswith(ARTEFACTS)
        entry = self._describe(function, args, kwargs) if is_noted else None
        if self._device.type == "meta":
            result = self._known.call(function, args, kwargs)
        else:
            result = function(*args, **kwargs)
        if entry is not None:
            self._count(entry, function, result)
        return result

    def _describe(self, function: Any, args: Any, kwargs: Message) -> Message:
        name, pass_ = function.name(), "fwd"
        if name.startswith("aten::_scaled_dot_product_") and "math" not in name:
            name, pass_ = ATTENTION, "bwd" if "backward" in name else "fwd"
            args, kwargs = _as_attention(function, args, kwargs)
        arguments = [self._datum("", value) for value in args]
        for keyword, value in kwargs.items():
            # These change nothing, and a call is replayed on any device.
            usual = ("layout", torch.strided), ("pin_memory", False), ("device", self._device)
            if value is not None and (tensors_in(value) or (keyword, value) not in usual):
                arguments.append(self._datum(keyword, value))
        if name == ATTENTION and len(args) > 3:
            arguments[3]["value"]["differentiable"] = False
        return {"call": {"name": name, "arguments": arguments}, "calls": 0, "pass": pass_}

    def _count(self, entry: Message, function: Any, result: Any) -> None:
        """Calls that differ only in the ranges of their integers are one, with the widest."""
        arguments = entry["call"]["arguments"]
        tensors = list(specs_in(arguments))
        takes_dtype = any(formal.name == "dtype" for formal in function._schema.arguments)
        if takes_dtype and not tensors and not any(a["keyword"] == "dtype" for a in arguments):
            arguments += [self._datum("dtype", made.dtype) for made in tensors_in(result)[:1]]
        ranges = [(tensor.pop("low"), tensor.pop("high")) for tensor in tensors]
        known = self.calls.setdefault(json.dumps(entry), entry)
        known["calls"] += 1
        for tensor, (low, high) in zip(specs_in(known["call"]["arguments"]), ranges):
            tensor["low"] = min(low, tensor["low"]) if "low" in tensor else low
            tensor["high"] = max(high, tensor["high"]) if "high" in tensor else high

    def _datum(self, keyword: str, value: Any) -> Message:
        if isinstance(value, torch.Tensor):
            value = self._tensor(value)
        elif isinstance(value, (list, tuple)):
            value = [self._datum("", item) for item in value]
        elif isinstance(value, ENUMERATIONS):
            value = dtype_name(value)
        elif isinstance(value, torch.device):
            value = "cuda" if value.type == self._device.type else value.type
        elif isinstance(value, torch.Generator):
            value = None
        elif isinstance(value, float):
            value = real(value, nan="nan")
        elif not (value is None or isinstance(value, (int, str))):
            value = UNRECORDED
        return {"keyword": keyword, "value": value}

    def _tensor(self, tensor: Tensor) -> Message | str:
        if not is_plain(tensor) and not tensor.is_sparse:
            return UNRECORDED
        spec = {
            "sizes": list(tensor.shape),
            "strides": [] if tensor.is_sparse else list(tensor.stride()),
            "low": 0,
            "high": 0,
            "dtype": dtype_name(tensor.dtype),
        }
        if tensor.is_sparse:
            sparsity = {"sparse_dim": tensor.sparse_dim(), "nnz": tensor._nnz()}
            return spec | {"sparsity": sparsity | {"coalesced": tensor.is_coalesced()}}
        values = self._known.values_of(tensor)
        if values is not None and not is_inexact(tensor):
            with contextlib.suppress(RuntimeError):  # It is empty, or of a dtype without min().
                low, high = int(values.min()), int(values.max())
                if max(-low, high) < 2**53:
                    spec |= {"fill": "randint", "low": low, "high": high + 1}
        return spec


def capture(session: Session, request: Message) -> Message:
    device = torch.device(session.device.name)
    # It also watches the scenario make its inputs, since on meta only that tells their values.
    literals = Literals() if device.type == "meta" else contextlib.nullcontext()
    with Recorder(device) as recorder, literals, fused_attention(), contextlib.ExitStack() as undo:
        case = LiveCase(session, request | {"varies_weights": False}, undo)
        for is_second in (False, True):  # The first call may fill caches.
            prepare_call(case.work.before_call, cold=False)
            recorder.is_recording = is_second
            case.work.loop(1)
            recorder.is_recording = False
    return {"type": "captured", "calls": list(recorder.calls.values())}
