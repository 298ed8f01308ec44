"""Operator calls as workloads, as in operator_workload.cpp."""

from __future__ import annotations

from collections.abc import Callable
from types import ModuleType
from typing import Any

import torch

from ksweep._scenario import Workload
from ksweep._worker.protocol import Message, NoFunction, Refusal
from ksweep._worker.tensors import dtype_of, make_tensor, map_tensors


def _packet(name: str) -> Any:
    namespace, _, base = name.partition("::")
    return getattr(getattr(torch.ops, namespace), base, None)


def list_overloads(name: str) -> Message:
    packet = _packet(name)
    overloads = [getattr(packet, overload) for overload in getattr(packet, "overloads", list)()]
    # The rest exist only in TorchScript.
    schemas = [str(o._schema) for o in overloads if torch._C._dispatch_has_kernel(o.name())]
    operators = [] if schemas else torch._C._dispatch_get_all_op_names()
    return {
        "type": "overloads",
        "schemas": schemas,
        "dtypes": [name for name, value in vars(torch).items() if isinstance(value, torch.dtype)],
        "operators": [operator.partition(".")[0] for operator in operators],
    }


def _scaled_mm(a: Any, b: Any, scale_a: Any, scale_b: Any, *rest: Any, **named: Any) -> Any:
    bias = rest[0] if rest else named.get("bias")
    return (a.double() * scale_a) @ (b.double() * scale_b) + (0 if bias is None else bias)


def function_for(call: Message, module: ModuleType) -> Any:
    """The one that is named after the operator."""
    name = call["name"].partition(".")[0].rpartition(":")[2]
    function = vars(module).get(name)
    # `from math import sqrt` replaces no operator.
    if not callable(function) or getattr(function, "__module__", "") in ("math", "_operator"):
        raise NoFunction(f"the impl has no function {name}")
    return function


def _held_to_schema(impl: Callable[..., Any], schema: Any, names: list[str]) -> Callable[..., Any]:
    """What an impl returns may be right, while what the model would go on to read is not."""
    written = {a.name for a in schema.arguments if a.alias_info and a.alias_info.is_write}
    places = [place for place, name in enumerate(names) if name in written]

    def in_place(*arguments: Any) -> Any:
        impl(*arguments)
        return [arguments[place] for place in places]

    def copying(*arguments: Any) -> Any:
        copy = impl(*arguments)
        if copy.numel() and copy.data_ptr() == arguments[0].data_ptr():
            raise Refusal(f"it returns its input's own memory, and {schema.name} makes a copy")
        return copy

    if places and len(places) == len(schema.returns) and all(r.alias_info for r in schema.returns):
        return in_place
    return copying if schema.name in ("aten::clone", "aten::_to_copy") else impl


def operator_workload(
    request: Message, device: Any, impl: Callable[..., Any] | None, positional: bool
) -> Workload:
    """`impl` is timed in the operator's place. If `positional`, it takes no keywords."""
    call, case = request["call"], request["case"]
    name, _, overload_name = call["name"].partition(".")
    overload = getattr(_packet(name), overload_name or "default")
    types = {formal.name: str(formal.real_type) for formal in overload._schema.arguments}
    constants: list[bool] = []

    def convert(value: Any, kind: str) -> Any:
        if isinstance(value, list):
            return [convert(item["value"], kind) for item in value]
        if isinstance(value, dict):
            constants.append(case.get("pass", "fwd") != "fwd" and not value["differentiable"])
            return make_tensor(value, dtype_of(case), device)
        if not isinstance(value, str) or "str" in kind:
            return value
        if "Device" in kind:
            return torch.device(value)
        return float(value) if value in ("inf", "-inf", "nan") else getattr(torch, value)

    given = call["arguments"]
    inputs = [convert(a["value"], types[a["keyword"] or name]) for a, name in zip(given, types)]
    keywords = [argument["keyword"] for argument in given if argument["keyword"]]
    detaches = any(constants)

    def bound(function: Callable[..., Any], keywords: list[str] = keywords) -> Callable[..., Any]:
        count = len(given) - len(keywords)

        def with_keywords(*arguments: Any) -> Any:
            if detaches:
                constant = iter(constants)
                arguments = map_tensors(lambda t: t.detach() if next(constant) else t, arguments)
            return function(*arguments[:count], **dict(zip(keywords, arguments[count:])))

        # Only keywords and constants need a wrapper inside the clock.
        return with_keywords if keywords or detaches else function

    own = bound(overload)
    # It has no kernel for float64.
    reference = bound(_scaled_mm) if name == "aten::_scaled_mm" else own
    run = own
    if impl is not None:
        names = [argument["keyword"] or name for argument, name in zip(given, types)]
        run = _held_to_schema(bound(impl, [] if positional else keywords), overload._schema, names)
    return Workload(run, inputs, reference, in_place=overload._schema.is_mutable)
