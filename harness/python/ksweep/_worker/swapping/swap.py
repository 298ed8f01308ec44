"""One case of a run with --swap. Its reference is the same model without the replacements."""

from __future__ import annotations

import contextlib
import weakref
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import torch

from ksweep._scenario import Skip, Workload
from ksweep._worker.holdings import digest_of, has_values
from ksweep._worker.kv_caches import caches_in
from ksweep._worker.modules import Reached, plain_name
from ksweep._worker.observer import record_events
from ksweep._worker.protocol import Message, Refusal
from ksweep._worker.structures import named_tensors
from ksweep._worker.swapping.module_sites import ModuleSite, replaced_name
from ksweep._worker.swapping.operator_sites import OperatorSite, overloads_of
from ksweep._worker.swapping.swap_file import SwapFile
from ksweep._worker.swapping.training import TrainingSteps
from ksweep._worker.switches import eagerly

Site = ModuleSite | OperatorSite


def _calling(method: Callable[..., Any], run: Any) -> Callable[..., Any]:
    """The check looks for the model in a closure, and must not find the replacements there."""
    weak = weakref.WeakMethod(method)
    return lambda *inputs: weak()(run, inputs)  # type: ignore[misc]


class Swap:
    def __init__(
        self, file: SwapFile | None, workload: Workload, case: Message, device_type: str
    ) -> None:
        """The original model has no file, and is otherwise called in the same way."""
        if workload.phases is not None:
            raise Refusal("--swap cannot take the place of phases; give the scenario a run=")
        self._file, self.replaces = file, file is not None
        reached = Reached([workload.run, () if callable(workload.inputs) else workload.inputs])
        named = (pair for outer in reached.modules for pair in outer.named_modules())
        self._modules = {module: plain_name(path) or "the model itself" for path, module in named}
        self._steps = TrainingSteps([] if "pass" in case else reached.weights())
        self._sites = self._chosen = self._find_sites(device_type)
        self._called: dict[Site, None] | None = {}  # In order. None after the first call.
        self._installed: list[Site] | None = None
        self._digests: dict[Any, str] | None = None
        self._is_calling = self._is_timed = False
        self._own_reference = workload.reference is None and workload.check is None
        self._in_optimizer: set[str] = (
            set()
        )  # The replacements that a training step's update calls.
        self._caches = caches_in(workload.run)
        # The scenario's own functions expect the output as it is.
        takes_output = workload.loss or workload.error or callable(workload.metrics)
        self._adds_state = self._own_reference and not takes_output
        run, reference = _calling(self._call, workload.run), workload.reference
        if self._own_reference and isinstance(workload.run, torch.nn.Module) and not self._caches:
            reference = workload.run  # The check can make a float64 copy of a module.
        elif self._own_reference:
            reference = _calling(self._call_original, workload.run) if file else run
        self.workload = replace(workload, run=run, reference=reference)

    def _find_sites(self, device_type: str) -> list[Site]:
        offered = self._file.replacements if self._file else {}
        sites: list[Site] = [
            ModuleSite(name, offered[name], module, path)
            for module, path in self._modules.items()
            if (name := replaced_name(module, offered))
        ]
        for name, function in offered.items():
            if not isinstance(function, type) and overloads_of(name):
                sites.append(OperatorSite(name, function, device_type, self._is_model))
        return sites

    def _is_model(self) -> bool:
        return self._is_calling or torch._C._current_graph_task_id() != -1

    def _replaced_weights(self) -> dict[Any, str]:
        modules = (site.module for site in self._sites if isinstance(site, ModuleSite))
        weights = {weight for module in modules for weight in module.parameters()}
        return {weight: digest_of(weight.detach()) for weight in weights if has_values(weight)}

    def _install(self) -> None:
        if self._called is not None and self._digests is None:
            self._digests = self._replaced_weights()
        self._installed = []
        for site in self._chosen:
            self._installed.append(site)
            site.install(None if self._called is None else partial(self._note_call, site))

    def _note_call(self, site: Site) -> None:
        assert self._called is not None
        self._called[site] = None
        if self._steps.is_updating():
            self._in_optimizer.add(site.name)

    def _observe(self, run: Any, inputs: tuple[Any, ...]) -> Any:
        """The output, with what else the call leaves: a step's gradients, and a KV cache."""
        # The compiler would split its graph at each replacement that notes its call.
        with eagerly() if self.replaces and self._called is not None else contextlib.nullcontext():
            output, state = self._steps.observe(partial(run, *inputs))
        for number, cache in enumerate(self._caches):
            held = named_tensors(cache, f"cache {number}" if number else "cache")
            state |= {name: tensor.detach() for name, tensor in held.items()}
        return {"output": output, **state} if state and self._adds_state else output

    def leave(self) -> None:
        """The model is the original again, until the workload's next call."""
        for site in self._installed or ():
            site.remove()
        self._installed = None

    def _call(self, run: Any, inputs: tuple[Any, ...]) -> Any:
        if self._installed is None:
            self._install()
        self._is_calling = True
        try:
            return run(*inputs) if self._is_timed else self._observe(run, inputs)
        finally:
            self._is_calling = False

    def _call_original(self, run: Any, inputs: tuple[Any, ...]) -> Any:
        self.leave()
        if names := ", ".join(sorted(self._in_optimizer)):
            raise Skip(
                f"the optimizer calls {names}, and its update is not compared; check that with "
                "--impl on the step's captured calls"
            )
        return self._observe(run, inputs)

    def _call_as_timed(self, call: Callable[[], None]) -> list[Site]:
        """This call may compile. Gives the sites but for operators that only eager code calls."""
        called: set[Site] = set()
        self._installed = list(self._sites)
        for site in self._sites:
            site.install(partial(called.add, site) if isinstance(site, OperatorSite) else None)
        call()
        self.leave()
        return [site for site in self._sites if isinstance(site, ModuleSite) or site in called]

    def end_first_call(self, call: Callable[[], None]) -> None:
        """Raises if a name replaced nothing. `call` calls the workload."""
        self._sites = self._chosen = list(self._called or ())
        self._called, self._is_timed = None, True
        self.leave()
        if self._file is not None:
            self._sites = self._chosen = self._call_as_timed(call)
        idle = self._file.idle_names({site.name for site in self._sites}) if self._file else []
        if self._file is not None and (idle or not self._sites):
            names = {event.name() for event in record_events(call) if event.kind() == "push"}
            operators = sorted(name[6:] for name in names if name.startswith("aten::"))
            classes = sorted({type(module).__name__ for module in self._modules})
            raise self._file.refusal(idle, classes, operators)
        self._install()

    def await_check(self) -> None:
        """Before each request of the check, whose own work must meet no replacement."""
        self.leave()
        if not self._is_timed:
            return
        self._is_timed = False
        self._steps.rewind()
        digests = self._digests or {}
        if any(
            digest != digests.get(weight) for weight, digest in self._replaced_weights().items()
        ):
            raise Refusal(
                "the weights of a replaced module have changed, so the original's answer is lost; "
                "have the replacement work on a copy of them"
            )

    def as_source(self, rebuilt: Workload) -> Workload:
        """The case made anew gives new values. Its reference is still the model that was timed."""
        own = self.workload
        return (
            replace(rebuilt, reference=own.reference, reset=own.reset)
            if self._own_reference
            else rebuilt
        )

    def choose(self, places: list[int] | None) -> list[Message]:
        self.leave()
        self._chosen = self._sites if places is None else [self._sites[i] for i in places]
        return [{"name": site.name, "path": site.path} for site in self._sites]
