"""Scenarios that are written against the C++ SDK, as workloads."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

from ksweep._worker.deviation import description, deviation
from ksweep._worker.drawing import make_tensor, normal
from ksweep._worker.memory import storages_of
from ksweep._worker.native import COMPILED_IMPL, CppWorkload, Library, Tensors
from ksweep._worker.protocol import CppError, Message, Refusal, real
from ksweep._worker.tensors import Tensor, dtype_of


def _fnv1a(text: str) -> int:
    digest = 0xCBF29CE484222325
    for byte in text.encode():
        digest = (digest ^ byte) * 0x100000001B3 % 2**64
    return digest


def _stated(growth: float, magnitude: float, relative: float) -> Message:
    given = real(relative) if relative > 0 else None
    return {"growth": real(growth), "magnitude": real(magnitude), "relative": given}


class _Normals:
    """Each tensor's values depend on the purpose, its shape and how many came before it."""

    def __init__(self, purpose: str, dtype: Any, device: Any) -> None:
        self._purpose, self._dtype, self._device = purpose, dtype, device
        self._numbers = itertools.count()

    def normal(self, shape: list[int]) -> Tensors:
        seed = _fnv1a(f"{self._purpose} {next(self._numbers)} {list(shape)}")
        return [normal(shape, self._dtype, self._device, seed)]


class _Inputs(_Normals):
    """The SDK's Inputs."""

    def __init__(self, request: Message, device: Any) -> None:
        super().__init__(f"{request['seed']} inputs", dtype_of(request["case"]), device)
        self._specs = request["tensors"]

    def drawn(self, name: str) -> Tensors:
        if name not in self._specs:
            raise Refusal(f"no tensor {name} was drawn; declare it in a fuzzer and pass --fuzz")
        return [make_tensor(self._specs[name], self._dtype, self._device)]


#: From the gradients of an answer's outputs, gives those of its inputs and its count of weights.
Differentiator = Callable[[Tensors], tuple[Tensors, int]]


class _Trial(_Normals):
    """The SDK's Trial."""

    def __init__(self, check: CppCheck, request: Message, differentiate: Differentiator) -> None:
        super().__init__(f"{check.seed} check", torch.float64, check.device)
        self._request, self._differentiate = request, differentiate
        self.reply: Message = {"type": "own_check", "expectations": []}

    def gradients(self, of_outputs: Tensors) -> Tensors:
        of_inputs, parameters = self._differentiate(of_outputs)
        self.reply |= {"saw_gradients": True, "parameters": parameters}
        return of_inputs

    def expect_close(
        self, what: str, actual: Tensor, expected: Tensor, tolerance: list[float]
    ) -> Tensors:
        element = self._request["tolerance"] | {"magnitude": tolerance[1]}
        self.reply["expectations"].append(
            {
                "what": what,
                "actual": description(actual),
                "expected": description(expected),
                "tolerance": _stated(*tolerance),
                "deviation": deviation(actual, expected, element, self._request["underflow"]),
            }
        )
        return []


@dataclass
class CppCheck:
    """A scenario's own check. It states comparisons, which the supervisor then judges."""

    library: Library
    prepared: Any
    seed: int
    device: Any

    def __call__(
        self, inputs: Tensors, outputs: Tensors, request: Message, differentiate: Differentiator
    ) -> Message:
        trial = _Trial(self, request, differentiate)
        with self.library.answering(trial):
            self.library.call(self.prepared.check, inputs, outputs, request["gradients"])
        return trial.reply


class Plugin:
    def __init__(self, library: Library, path: str) -> None:
        self._library, self._path = library, path
        self._plugin = library.call(library.functions.load_plugin, path)
        self.scenarios: list[Message] = library.call(self._plugin.describe)
        self._place = 0

    def choose(self, name: str) -> None:
        names = [scenario["name"] for scenario in self.scenarios]
        if name not in names:
            raise Refusal(f"{self._path} has no scenario {name}")
        self._place = names.index(name)

    def _with_own_impl(self, case: Message) -> Message:
        """An added impl gets the inputs and the check of the first of the scenario's own."""
        axes = self.scenarios[self._place]["axes"]
        own = [value for axis in axes if axis["name"] == "impl" for value in axis["defaults"]]
        others = {axis: value for axis, value in case.items() if axis != "impl"}
        return others | ({"impl": own[0]} if own else {})

    def workload(self, request: Message, device: Any, added: bool, as_timed: bool) -> CppWorkload:
        """If the case's impl is `added` by --impl, that is what the timed workload runs."""
        library, inputs = self._library, _Inputs(request, device)
        case = self._with_own_impl(request["case"]) if added else request["case"]
        with library.answering(inputs):
            prepared, left = library.call(
                self._plugin.prepare, self._place, case, device, dtype_of(case)
            )
        tensors, in_place, tolerance, flops, moved, *offers = prepared.facts()
        has_check, has_error, has_metrics = offers
        names = ("run", "fresh", "reset", "loss", "reference")
        functions = {
            name: found for name in names if (found := prepared.function(name)) is not None
        }
        if added and as_timed:
            given = library.call(functions["fresh"].call, []) if "fresh" in functions else tensors
            functions["run"] = library.bind(
                COMPILED_IMPL,
                [""] * len(given),
                given,
                written=[],
                returns_numbers=False,
            )
        if "run" not in functions:
            raise CppError("the scenario's Workload needs a .run", from_user=True)
        callables = {name: library.as_callable(found) for name, found in functions.items()}

        def of_outputs(method: Any) -> Any:
            return lambda outputs: library.call(method, [one.detach() for one in outputs or []])

        return CppWorkload(
            run=callables["run"],
            inputs=(lambda: callables["fresh"]() or ()) if "fresh" in callables else tuple(tensors),
            reference=callables.get("reference"),
            reset=callables.get("reset"),
            in_place=in_place,
            loss=(lambda outputs: callables["loss"](*outputs or ()))
            if "loss" in callables
            else None,
            check=CppCheck(library, prepared, request["seed"], device) if has_check else None,
            error=of_outputs(prepared.error) if has_error else None,
            metrics=of_outputs(prepared.metrics) if has_metrics else {},
            flops=flops,
            bytes=moved,
            library=library,
            functions=functions,
            stated_tolerance=_stated(*tolerance),
            held=storages_of(left),
        )
