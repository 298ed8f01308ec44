"""Operator calls as workloads."""

from __future__ import annotations

import functools
from collections.abc import Callable
from types import ModuleType
from typing import Any

import torch

from ksweep._scenario import Workload
from ksweep._worker.bindings import binding_of
from ksweep._worker.drawing import make_tensor
from ksweep._worker.native import COMPILED_IMPL, CppWorkload, Library
from ksweep._worker.passes import inputs_of
from ksweep._worker.protocol import Message, NoFunction
from ksweep._worker.structures import tensors_in
from ksweep._worker.tensors import dtype_of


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


def _written_places(schema: Any, names: list[str]) -> list[int]:
    """Among these arguments, those that an operator writes to and returns. Else none."""
    written = {a.name for a in schema.arguments if a.alias_info and a.alias_info.is_write}
    places = [place for place, name in enumerate(names) if name in written]
    are_returned = len(places) == len(schema.returns) and all(r.alias_info for r in schema.returns)
    return places if are_returned else []


def _held_to_schema(impl: Callable[..., Any], schema: Any, names: list[str]) -> Callable[..., Any]:
    """An impl may return the right values, and yet not write as its operator does."""
    places = _written_places(schema, names)

    def in_place(*arguments: Any) -> Any:
        impl(*arguments)
        return [arguments[place] for place in places]

    return in_place if places else impl


@functools.cache
def _overload_named(full_name: str) -> Any:
    name, _, overload_name = full_name.partition(".")
    return getattr(_packet(name), overload_name or "default")


@functools.cache
def _types_of(name: str) -> dict[str, str]:
    """Those of an overload's arguments, by their names and in their order."""
    return {
        formal.name: str(formal.real_type) for formal in _overload_named(name)._schema.arguments
    }


def _argument_names(call: Message) -> list[str]:
    return [
        given["keyword"] or name for given, name in zip(call["arguments"], _types_of(call["name"]))
    ]


def operator_workload(
    request: Message,
    device: Any,
    impl: Callable[..., Any] | None,
    positional: bool,
    is_timed_from_python: bool,
) -> Workload:
    """`impl` is timed in the operator's place. If `positional`, it takes no keywords."""
    call, case = request["call"], request["case"]
    overload, names = _overload_named(call["name"]), _argument_names(call)
    types = _types_of(call["name"])

    def convert(value: Any, kind: str) -> Any:
        if isinstance(value, list):
            return [convert(item["value"], kind) for item in value]
        if isinstance(value, dict):
            tensor = make_tensor(value, dtype_of(case), device)
            is_frozen = case.get("pass", "fwd") != "fwd" and not value["differentiable"]
            return torch.nn.Parameter(tensor, requires_grad=False) if is_frozen else tensor
        if not isinstance(value, str) or "str" in kind:
            return value
        if "Device" in kind:
            return torch.device(value)
        return float(value) if value in ("inf", "-inf", "nan") else getattr(torch, value)

    given = call["arguments"]
    inputs = [convert(a["value"], types[name]) for a, name in zip(given, names)]
    keywords = [argument["keyword"] for argument in given if argument["keyword"]]

    def bound(function: Callable[..., Any], keywords: list[str] = keywords) -> Callable[..., Any]:
        count = len(given) - len(keywords)

        def with_keywords(*arguments: Any) -> Any:
            return function(*arguments[:count], **dict(zip(keywords, arguments[count:])))

        # Only keywords need a wrapper inside the clock.
        return with_keywords if keywords else function

    binding, count = None, len(given) - len(keywords)
    if is_timed_from_python and impl is None:
        binding = binding_of(overload, inputs[:count], dict(zip(keywords, inputs[count:])))
    own = bound(binding or overload)
    # It has no kernel for float64.
    reference = bound(_scaled_mm) if overload._schema.name == "aten::_scaled_mm" else own
    run = own
    if impl is not None:
        run = _held_to_schema(bound(impl, [] if positional else keywords), overload._schema, names)
    return Workload(run, inputs, reference, in_place=overload._schema.is_mutable)


def called_from_cpp(
    workload: Workload, request: Message, library: Library, is_impl: bool
) -> CppWorkload:
    """An operator's workload, with a timed loop in C++. With `is_impl`, that calls the impl."""
    call, values = request["call"], list(inputs_of(workload))
    name, keywords = call["name"], [argument["keyword"] for argument in call["arguments"]]
    written = []
    if is_impl:
        places = _written_places(_overload_named(call["name"])._schema, _argument_names(call))
        owners = [place for place, value in enumerate(values) for _ in tensors_in(value)]
        written = [i for i, owner in enumerate(owners) if owner in places]
        values += request["impl_parameters"].values()
        name, keywords = COMPILED_IMPL, [""] * len(values)
    function = library.bind(
        name,
        keywords,
        values,
        written=written,
        returns_numbers=request["kept_calls"] > 0,
    )
    return CppWorkload(**vars(workload), library=library, functions={"run": function})
