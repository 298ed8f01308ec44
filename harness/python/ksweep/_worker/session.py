"""A worker that has its device and its scenario, and makes their workloads."""

from __future__ import annotations

import contextlib
import gc
import inspect
import os
import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial, partialmethod
from pathlib import Path
from types import ModuleType
from typing import Any

import torch

from ksweep._scenario import Workload
from ksweep._worker import scripts, statements, trees
from ksweep._worker.devices import open_device
from ksweep._worker.fingerprints import describe_worker, digest
from ksweep._worker.global_state import GlobalState, Switch, may_set_state
from ksweep._worker.hosting.host import Pause, ScriptHost
from ksweep._worker.kv_caches import with_steady_caches
from ksweep._worker.model_settings import apply_settings
from ksweep._worker.native import Library
from ksweep._worker.operators import called_from_cpp, function_for, operator_workload
from ksweep._worker.passes import inputs_of, propagate
from ksweep._worker.plugins import Plugin
from ksweep._worker.problems import Problem
from ksweep._worker.protocol import VERSION, Message, Refusal, users_traceback
from ksweep._worker.sources import Sources
from ksweep._worker.swapping.module_sites import remember_constructor_arguments
from ksweep._worker.swapping.swap import Swap
from ksweep._worker.swapping.swap_file import SwapFile
from ksweep._worker.switches import Switches, describe_switches, seed_everything, set_threads


def _load_libraries(device: str) -> None:
    """BLAS and LAPACK, or cuBLAS and cuSOLVER, on this thread and on autograd's."""
    matrix = torch.eye(8, device=device, requires_grad=True)
    solved = torch.linalg.solve_triangular(matrix, matrix @ matrix, upper=True)
    product = torch.linalg.householder_product(solved, matrix[0] / 2)
    propagate([product], [matrix], [matrix.detach()], retain=False)


def _settle_attention_order(device: str) -> None:
    """PyTorch ranks its back ends for attention when it first has to choose one, once in a process.

    If a case did that, the new order would be put back as the case's own doing, and for good.
    """
    query = torch.empty(1, 1, 8, 8, device=device)
    with contextlib.suppress(
        RuntimeError
    ):  # The file may have turned off all that take this query.
        torch._fused_sdp_choice(query, query, query)


def _loading(what: str, load: Callable[[], Any]) -> Any:
    try:
        return load()
    except Refusal:
        raise
    except BaseException as error:
        raise Refusal(f"cannot load {what}:\n{users_traceback(error)}") from None


def load_script(path: str, sources: Sources) -> Any:
    return _loading(path, lambda: scripts.load(Path(path), sources))


def _with_parameters(impl: Any, parameters: Message, positional: bool) -> Any:
    if isinstance(impl, type):  # A solution's constructor takes them.
        given = partialmethod(inspect.getattr_static(impl, "__init__"), **parameters)
        return type(impl.__name__, (impl,), {"__init__": given, "__module__": impl.__module__})
    values = tuple(parameters.values())
    return (lambda *inputs: impl(*inputs, *values)) if positional else partial(impl, **parameters)


def _has_imported(earlier: set[str]) -> bool:
    """Whether a module that may have set PyTorch's state has been loaded since."""
    new = {n: getattr(sys.modules[n], "__dict__", {}) for n in sys.modules.keys() - earlier}
    return any(may_set_state(name, own.get("__file__") or "") for name, own in new.items())


class Session:
    def __init__(self, hello: Message, sources: Sources, pause: Pause) -> None:
        if hello["protocol"] != VERSION:
            raise Refusal("ksweep and its worker are of different releases; rebuild it")
        self.hello, self._sources = hello, sources
        if hello["script"]:
            with contextlib.suppress(OSError):  # A case may be replayed on another machine.
                os.chdir(hello["script"]["directory"])
        if hello["revision_tree"]:
            trees.enter_revision(hello["working_tree"], hello["revision_tree"])
        if hello["statements"]:
            sys.path.append(os.getcwd())
        for code in hello["statements"]:
            _loading("the statement", lambda: statements.parse(hello["setup"], code))  # noqa: B023
        self.device = open_device(hello)
        if not hello["script"]:  # A script has as many threads as it would have without ksweep.
            torch.set_num_threads(1)
            set_threads(1)
        if self.device.name == "meta":
            torch.set_default_device("meta")
        elif hello["loads_libraries"]:
            _load_libraries(self.device.name)
        self.provenance = self.device.facts | describe_worker() | {"called_from": "Python"}
        apply_settings(hello["settings"])
        if hello["swaps"]:
            remember_constructor_arguments()
        self.swap: Swap | None = None  # That of the case which is prepared.
        self.scenario: Any = None
        self.host: ScriptHost | None = None
        self._library = Library(hello["library"]) if hello["library"] else None
        if self._library is not None:
            self._load_plugin(self._library)
        elif hello["script"]:
            content = sources.read_code(Path(hello["code"]).name, hello["code"])
            self.provenance["scenario_hash"] = digest([content])
            host = partial(ScriptHost, hello, content, pause, self.device.condition)
            self.host = _loading(hello["code"], host)
        elif hello["code"]:
            module, self.provenance["scenario_hash"] = load_script(hello["code"], sources)
            self.scenario = scripts.find_scenarios(module, hello["scenario"])[hello["scenario"]]
        self.impls: dict[str, Any] = {}  # Each is code, or why it could not be loaded.
        if self._library is None:
            self.provenance["import_path"] = digest(map(os.fsencode, map(str, sys.path)))
        on_gpu = self.device.name.startswith("cuda")
        if on_gpu:
            _settle_attention_order(self.device.name)
        self.switches = Switches()
        self.switches.reset()  # The first reset may change how PyTorch stores the same values.
        self.provenance |= describe_switches(on_gpu)
        self._state = GlobalState(
            [Switch(self._library.functions.hash_switches)] if self._library else []
        )
        self._modules = self._before_case = set(sys.modules)
        gc.freeze()  # Or each collection between cases would walk all of PyTorch.

    def _load_plugin(self, library: Library) -> None:
        hello, facts = self.hello, self.provenance
        own = [facts["worker_hash"].encode(), Path(hello["library"]).read_bytes()]
        facts |= {"called_from": "C++", "worker_hash": digest(own)}
        if hello["code"]:
            self.scenario = Plugin(library, hello["code"])
            self.scenario.choose(hello["scenario"])
            facts["scenario_hash"] = digest([Path(hello["code"]).read_bytes()])

    def restore(self) -> bool:
        """Whether the next case would start as the first did."""
        if not self.hello["runs_users_code"]:
            self.switches.reset()
            return True
        untouched, imported = self.switches.reset(), _has_imported(self._modules)
        self._modules = set(sys.modules)
        return self._state.put_back(imported) and (untouched or not imported)

    def load_impl(self, name: str) -> None:
        if name not in self.impls:
            try:
                self.impls[name] = self._read_impl(name, self.hello["impls"][name])
            except BaseException as error:
                self.impls[name] = error
        if isinstance(self.impls[name], BaseException):
            raise self.impls[name]

    def _read_impl(self, name: str, text: str) -> Any:
        if text.endswith(".so"):
            return scripts.load_compiled(text)
        path, _, function = (text + ":" if text.endswith(".py") else text).rpartition(":")
        if not path.endswith(".py"):
            return scripts.import_function(path, function)
        module = scripts.load(Path(path), self._sources, is_impl=True)[0]
        if name in self.hello["swaps"]:
            return SwapFile(module)
        if self.hello["impls_by_operator"] and not function:
            return module
        return scripts.find_impl(module, name, function)

    def workload(self, request: Message, as_timed: bool = False) -> Workload:
        """Only the workload that is timed runs an added impl."""
        impl = self.impls.get(request["case"].get("impl"))
        file = impl if isinstance(impl, SwapFile) else None
        if self.swap is not None:
            self.swap.leave()
        workload = self._as_written(request, as_timed, impl if as_timed and not file else None)
        if request["call"] is not None or isinstance(self.scenario, Plugin):
            return workload
        workload = with_steady_caches(workload)
        if as_timed and self.hello["swaps"] and (file or impl is None):
            self.swap = Swap(file, workload, request["case"], torch.device(self.device.name).type)
            return self.swap.workload
        return workload if self.swap is None else self.swap.as_source(workload)

    def end_swap(self) -> None:
        if self.swap is not None:
            self.swap.leave()
        self.swap = None

    def _as_written(self, request: Message, as_timed: bool, impl: Any) -> Workload:
        seed_everything(request["seed"])
        dtype = self.switches.first.dtype
        if as_timed:
            self._before_case = set(sys.modules)
        elif torch.get_default_dtype() != dtype and not _has_imported(self._before_case):
            # New values are drawn as the first were. An import would not set the dtype again.
            torch.set_default_dtype(dtype)
        device, case = torch.device(self.device.name), request["case"]
        compiled = self.hello["impls"].get(case.get("impl"), "").endswith(".so")
        if isinstance(impl, ModuleType):
            impl = function_for(request["call"], impl)
        if impl is not None and request["impl_parameters"]:
            impl = _with_parameters(impl, request["impl_parameters"], compiled)
        with torch.set_grad_enabled(self.switches.grad):
            if request["call"] is not None:
                from_python = as_timed and self._library is None
                workload = operator_workload(request, device, impl, compiled, from_python)
                if self._library is None or not as_timed:
                    return workload
                return called_from_cpp(workload, request, self._library, impl is not None)
            if isinstance(self.scenario, Plugin):
                return self.scenario.workload(request, device, compiled, as_timed)
            if isinstance(self.scenario, Problem):
                return self.scenario.workload(request, device, impl)
            added = self.hello["impls"] and case["impl"] in ("original", *self.hello["impls"])
            workload = scripts.call_scenario(self.scenario, request, device, bool(added))
        if impl is not None and workload.phases is not None:
            raise Refusal("--impl cannot take the place of phases; give the scenario a run=")
        return workload if impl is None else replace(workload, run=impl)

    def inputs(self, request: Message, salt: int) -> tuple[Any, ...]:
        """Those of the same case under other seeds."""
        request = _salted(request, salt)
        if request["call"] is None and isinstance(self.scenario, Problem):
            return self.scenario.inputs(request, torch.device(self.device.name))
        return inputs_of(self.workload(request))


def _salted(tree: Any, salt: int) -> Any:
    """A request, with every seed changed. A case's own axis may be called seed."""
    if isinstance(tree, list):
        return [_salted(item, salt) for item in tree]
    if not isinstance(tree, dict):
        return tree
    salted = {key: item if key == "case" else _salted(item, salt) for key, item in tree.items()}
    return salted | ({"seed": tree["seed"] ^ salt} if isinstance(tree.get("seed"), int) else {})
