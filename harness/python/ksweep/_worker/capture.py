"""Notes the operators that a case calls, as the dispatcher sees them."""

from __future__ import annotations

import contextlib
import json
import math
import statistics
from collections import Counter, defaultdict
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from ksweep._worker.between import time_between_operators
from ksweep._worker.call_watch import MAKES_UNSET, operands_of
from ksweep._worker.drawing import specs_in
from ksweep._worker.live_case import LiveCase
from ksweep._worker.meta import KnownValues, Literals, fused_attention
from ksweep._worker.model_settings import read_settings
from ksweep._worker.origins import Origins
from ksweep._worker.protocol import Message, real
from ksweep._worker.reuse import ReuseDistances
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
from ksweep._worker.timed_work import TimedWork
from ksweep._worker.timer import prepare_call
from ksweep._worker.unseen import Unseen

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
        self._reuse = ReuseDistances()
        self._distances: defaultdict[str, list[list[int]]] = defaultdict(list)  # As `calls` is.
        self.origins = Origins()
        self.unseen = Unseen(lambda arguments: self._use(tensors_in(arguments, False)))
        #: By PyTorch's settings, the calls that ran under them and the elements of their tensors.
        self._settings: defaultdict[str, Counter[str]] = defaultdict(Counter)

    def __torch_dispatch__(
        self, function: Any, types: Any, args: Any = (), kwargs: Message | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if any(kind not in PLAIN_TYPES for kind in types):
            return NotImplemented  # A subclass turns it into calls on plain tensors.
        is_work = not self.unseen.is_in_launch and not function.name().startswith(ARTEFACTS)
        entry = self._describe(function, args, kwargs) if is_work and self.is_recording else None
        if self._device.type == "meta":
            result = self._known.call(function, args, kwargs)
        else:
            result = function(*args, **kwargs)
        moves_data = is_work and self._follow_memory(function, args, kwargs, result)
        if entry is not None:
            self._count(entry, function, result, moves_data)
        return result

    def _use(self, tensors: list[Tensor]) -> None:
        for tensor in tensors:
            if tensor.device.type == self._device.type:
                self._reuse.use(tensor)

    def _follow_memory(self, function: Any, args: Any, kwargs: Message, result: Any) -> bool:
        """Whether the call read or wrote the values of its tensors, as a view does not."""
        operands, made = operands_of(function, args, kwargs), tensors_in(result, False)
        given = {t.untyped_storage()._cdata for t in operands.read if is_plain(t)}
        is_view = made and all(is_plain(t) and t.untyped_storage()._cdata in given for t in made)
        if (is_view and not operands.written) or torch.Tag.inplace_view in function.tags:
            return False
        self.unseen.note_reads(operands.read)
        self.unseen.note_results(function._schema.name, made + operands.written)
        if not MAKES_UNSET.fullmatch(function._schema.name):
            self._use(operands.read + operands.written + made)
        return bool(operands.read or operands.written)

    def _describe(self, function: Any, args: Any, kwargs: Message) -> Message:
        name, pass_ = function.name(), "fwd"
        if name.startswith("aten::_scaled_dot_product_") and "math" not in name:
            name, pass_ = ATTENTION, "bwd" if "backward" in name else "fwd"
            args, kwargs = _as_attention(function, args, kwargs)
        arguments = [self._datum("", value) for value in args]
        for keyword, value in kwargs.items():
            # These change nothing, and a call is replayed on any device.
            usual = [("layout", torch.strided), ("pin_memory", False)]
            if all(tensor.device == self._device for tensor in tensors_in(args)):
                usual.append(("device", self._device))
            if value is not None and (tensors_in(value) or (keyword, value) not in usual):
                arguments.append(self._datum(keyword, value))
        if name == ATTENTION and len(args) > 3:
            arguments[3]["value"]["differentiable"] = False
        phase, modules = self.origins.current()
        call = {"name": name, "arguments": arguments}
        return {"call": call, "calls": 0, "pass": pass_, "phase": phase, "modules": modules}

    def _count(self, entry: Message, function: Any, result: Any, moves_data: bool) -> None:
        """Calls are one if they differ only in their integers' ranges and their reuse distances."""
        arguments = entry["call"]["arguments"]
        tensors = list(specs_in(arguments))
        takes_dtype = any(formal.name == "dtype" for formal in function._schema.arguments)
        if takes_dtype and not tensors and not any(a["keyword"] == "dtype" for a in arguments):
            arguments += [self._datum("dtype", made.dtype) for made in tensors_in(result)[:1]]
        ranges = [(tensor.pop("low"), tensor.pop("high")) for tensor in tensors]
        distances = [tensor.pop("reuse_mib") * moves_data for tensor in tensors]
        known = self.calls.setdefault(key := json.dumps(entry), entry)
        known["calls"] += 1
        self._distances[key].append(distances)
        elements = sum(math.prod(tensor["sizes"]) for tensor in tensors) * moves_data
        self._settings[json.dumps(read_settings())].update(calls=1, elements=elements)
        for tensor, (low, high) in zip(specs_in(known["call"]["arguments"]), ranges):
            tensor["low"] = min(low, tensor["low"]) if "low" in tensor else low
            tensor["high"] = max(high, tensor["high"]) if "high" in tensor else high

    def reply(self) -> Message:
        for key, entry in self.calls.items():
            for tensor, own in zip(
                specs_in(entry["call"]["arguments"]), zip(*self._distances[key])
            ):
                tensor["reuse_mib"] = statistics.median_low(own)
        usual = max(self._settings, key=lambda key: self._settings[key]["elements"], default="{}")
        return {
            "type": "captured",
            "calls": list(self.calls.values()),
            "facts": {"settings": json.loads(usual), "unseen": dict(self.unseen.counted)},
            "under_other_settings": sum(
                n["calls"] for key, n in self._settings.items() if key != usual
            ),
        }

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
            "reuse_mib": self._reuse.distance(tensor) >> 20,
        }
        if tensor.is_cpu and self._device.type != "cpu" and not tensor.is_sparse:
            spec |= {"on_host": True, "pinned": self._device.type == "cuda" and tensor.is_pinned()}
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


def _record(work: TimedWork, recorder: Recorder) -> None:
    assert work.operands is not None
    for is_second in (False, True):  # The first call may fill caches.
        prepare_call(work.before_call, cold=False)
        recorder.origins.begin_call()
        with recorder.unseen.counting():
            recorder.is_recording = is_second
            output = work.loop(1) if work.operands.differentiates else work.operands.call()
            recorder.is_recording = False
            recorder.unseen.note_reads(tensors_in(output))
        del output


def capture(session: Session, request: Message) -> Message:
    device = torch.device(session.device.name)
    # It also watches the scenario make its inputs, since on meta only that tells their values.
    literals = Literals() if device.type == "meta" else contextlib.nullcontext()
    with contextlib.ExitStack() as undo:
        with (
            Recorder(device) as recorder,
            literals,
            fused_attention(),
            recorder.origins.following(),
        ):
            case = LiveCase(session, request | {"varies_weights": False, "rotation": "none"}, undo)
            _record(case.work, recorder)
        between_ns = 0 if device.type == "meta" else time_between_operators(case.work)
    reply: Message = recorder.reply()
    reply["facts"]["between_ns"] = between_ns
    return reply
