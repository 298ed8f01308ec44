"""Operator calls as workloads. It follows overloads.cpp and operator_workload.cpp."""

from __future__ import annotations

import difflib
from collections.abc import Callable
from typing import Any

import torch

from ksweep._scenario import Skip, Workload
from ksweep._worker.protocol import Message, Refusal
from ksweep._worker.tensors import Tensor, is_inexact, make_tensor, map_tensors, tensors_in

SCALARS: dict[str, tuple[type, ...]] = {
    "NumberType": (bool, int, float),
    "FloatType": (int, float),
    "IntType": (int,),
    "SymIntType": (int,),
    "BoolType": (bool,),
    "StringType": (str,),
    "TensorType": (dict,),
}


def _fits(value: Any, kind: Any, repeats: bool) -> bool:
    if kind.kind() == "OptionalType":
        return value is None or _fits(value, kind.getElementType(), repeats)
    if kind.kind() == "ListType":
        if isinstance(value, list):
            return all(_fits(item, kind.getElementType(), False) for item in value)
        return (
            repeats and not isinstance(value, dict) and _fits(value, kind.getElementType(), False)
        )
    if kind.kind() == "ScalarTypeType":
        return isinstance(value, str) and isinstance(getattr(torch, value, None), torch.dtype)
    return type(value) in SCALARS.get(kind.kind(), ())


def _bind(call: Message, schema: Any) -> dict[str, Any] | None:
    """What the call gives each argument of the schema, by name."""
    formals = {formal.name: formal for formal in schema.arguments}
    positional = [name for name, formal in formals.items() if not formal.kwarg_only]
    bound: dict[str, Any] = {}
    for index, given in enumerate(call["arguments"]):
        name = given["keyword"] or (positional[index] if index < len(positional) else "")
        if name not in formals or name in bound:
            return None
        if not _fits(given["value"], formals[name].real_type, formals[name].N is not None):
            return None
        bound[name] = given["value"]
    complete = all(name in bound or formal.has_default_value() for name, formal in formals.items())
    return bound if complete else None


def _describe(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_describe, value))}]"
    return "Tensor" if isinstance(value, dict) else str(value)


def _overloads(name: str) -> list[Any]:
    namespace, _, base = name.partition("::")
    packet = getattr(getattr(torch.ops, namespace), base, None)
    if not hasattr(packet, "overloads"):
        known = {full.partition(".")[0] for full in torch._C._dispatch_get_all_op_names()}
        near = difflib.get_close_matches(name, known, 1)
        advice = f"did you mean '{near[0]}'?" if near else "check its spelling"
        raise Refusal(f"unknown operator '{name}' in PyTorch {torch.__version__}; {advice}")
    assert packet is not None
    overloads = [getattr(packet, overload) for overload in packet.overloads()]
    # The rest exist only in TorchScript.
    dispatched = [
        overload for overload in overloads if torch._C._dispatch_has_kernel(overload.name())
    ]
    return sorted(dispatched, key=lambda overload: overload._schema.overload_name)


def find_overload(call: Message) -> tuple[Any, dict[str, Any]]:
    name, _, wanted = call["name"].partition(".")
    overloads = _overloads(name)
    fitting = []
    for overload in overloads:
        if (bound := _bind(call, overload._schema)) is not None:
            if wanted in ("", overload._schema.overload_name or "default"):
                return overload, bound
            fitting.append(overload)
    given = ", ".join(
        (f"{a['keyword']}=" if a["keyword"] else "") + _describe(a["value"])
        for a in call["arguments"]
    )
    advice = "These would:" if fitting else "Change --args to fit one of:"
    schemas = "".join(f"\n  {overload._schema}" for overload in fitting or overloads)
    raise Refusal(f"{call['name']} does not take ({given}). {advice}{schemas}")


def _rearranged(tensor: Tensor) -> Tensor:
    """Another layout, so that a reference that cannot widen is not the very same computation."""
    if tensor.layout != torch.strided or tensor.dim() == 0:
        return tensor
    if not tensor.is_contiguous():
        return tensor.contiguous()
    if tensor.dim() == 1:
        return tensor.new_empty_strided(tensor.shape, (2,)).copy_(tensor)
    reverse = list(reversed(range(tensor.dim())))
    return tensor.permute(reverse).contiguous().permute(reverse)


def _reference(run: Callable[..., Any], widens: bool, obstacle: str) -> Callable[..., Any]:
    def reference(*inputs: Any) -> Any:
        if obstacle:
            raise Skip(obstacle)
        if not tensors_in(inputs):
            raise Skip("it has no input, so it could only be compared with itself")
        arguments = inputs if widens else map_tensors(_rearranged, inputs)
        try:
            output = run(*arguments)
        except RuntimeError as error:
            raise Skip(f"the reference failed: {str(error).splitlines()[0]}") from None
        return tensors_in(arguments) if output is None else output

    return reference


def operator_workload(call: Message, dtype: Any, device: Any, differentiates: bool) -> Workload:
    overload, bound = find_overload(call)
    formals = overload._schema.arguments
    constants: list[int] = []
    made: list[Tensor] = []

    def convert(value: Any, formal: Any) -> Any:
        if isinstance(value, list):
            return [convert(item, formal) for item in value]
        if isinstance(value, dict):
            if differentiates and not value["differentiable"]:
                constants.append(len(made))
            made.append(make_tensor(value, dtype, device))
            return made[-1]
        named = isinstance(value, str) and "ScalarType" in str(formal.real_type)
        return getattr(torch, value) if named else value

    values = {f.name: convert(bound[f.name], f) for f in formals if f.name in bound}
    if not made:  # A factory has no tensor to learn the case's device and dtype from.
        names = {formal.name for formal in formals}
        values = {
            k: v for k, v in {"device": device, "dtype": dtype}.items() if k in names
        } | values
    # Positional arguments are the inputs. Only keywords need a wrapper inside the clock.
    count = sum(not given["keyword"] for given in call["arguments"])
    inputs = [values.pop(formal.name) for formal in formals[:count]]
    keywords = list(values)
    inputs += values.values()

    def with_keywords(*arguments: Any) -> Any:
        if constants:
            places = iter(range(len(made)))
            arguments = map_tensors(
                lambda t: t.detach() if next(places) in constants else t, arguments
            )
        return overload(*arguments[:count], **dict(zip(keywords, arguments[count:])))

    run = with_keywords if keywords or constants else overload
    wide = (torch.float64, torch.complex128)
    widens = any(is_inexact(tensor) and tensor.dtype not in wide for tensor in made)
    return Workload(
        run=run,
        inputs=inputs,
        reference=_reference(run, widens, call["uncheckable"]),
        in_place=overload._schema.is_mutable,
    )
