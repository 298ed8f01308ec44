"""A user's Python file: loading it, reading its functions' axes, and calling them."""

from __future__ import annotations

import ast
import importlib
import inspect
import itertools
import operator
import os
import sys
import types
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import torch

from ksweep._scenario import Declaration, Workload
from ksweep._worker import trees
from ksweep._worker.drawing import make_tensor
from ksweep._worker.fingerprints import digest
from ksweep._worker.problems import Problem, is_problem
from ksweep._worker.protocol import Message, Refusal
from ksweep._worker.sources import Sources
from ksweep._worker.tensors import dtype_name, dtype_of

Scenario = Callable[..., Any]
DTYPES = sorted({dtype_name(t) for t in vars(torch).values() if isinstance(t, torch.dtype)})
PASSES = ["fwd", "bwd", "fwd_bwd"]


def _packages_around(path: Path, content: bytes, is_impl: bool) -> list[Path]:
    """Those that the file must be imported as a part of, outermost first.

    That takes a relative import, or an impl that imports its own package by name. Any other file
    runs by itself, so that no __init__.py runs for its sake.
    """
    nodes = list(ast.walk(ast.parse(content, str(path))))
    levels = max((node.level for node in nodes if isinstance(node, ast.ImportFrom)), default=0)
    with_init = itertools.takewhile(lambda folder: (folder / "__init__.py").exists(), path.parents)
    packages = list(path.parents)[: max(levels, len(list(with_init)))][::-1]
    names = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    names += [node.module or "" for node in nodes if isinstance(node, ast.ImportFrom)]
    imports_own = packages and packages[0].name in (name.partition(".")[0] for name in names)
    is_part = levels or (is_impl and imports_own)
    return packages if is_part and packages[0].name not in trees.IN_USE else []


def load(path: Path, sources: Sources, is_impl: bool = False) -> tuple[types.ModuleType, str]:
    """The module, and a hash of its text."""
    content = sources.read_code(path.name, str(path))
    if packages := _packages_around(path, content, is_impl):
        trees.prefer_package(packages[0])
        sys.path.append(str(path.parent))
        parts = [folder.name for folder in packages] + [path.stem] * (path.stem != "__init__")
        return importlib.import_module(".".join(parts)), digest([content])
    trees.prefer_folder(path.parent)
    name = path.stem
    while name in sys.modules:
        name += "_scenario"
    module = sys.modules[name] = types.ModuleType(name)
    module.__file__ = str(path)
    exec(compile(content, str(path), "exec", dont_inherit=True), vars(module))
    return module, digest([content])


def import_function(module: str, function: str) -> Any:
    """As with `python -m`, the current directory comes first."""
    sys.path.insert(0, os.getcwd())
    return operator.attrgetter(function)(importlib.import_module(module))


def load_compiled(path: str) -> Any:
    """The function of a .cpp or .cu file, as the supervisor compiled it."""
    torch.ops.load_library(path)
    return torch.ops.ksweep_impl.call.default._op


def _public_functions(module: types.ModuleType) -> dict[str, Scenario]:
    return {
        name: f
        for name, f in vars(module).items()
        if inspect.isfunction(f) and f.__module__ == module.__name__ and name[0] != "_"
    }


def find_scenarios(module: types.ModuleType, wanted: str) -> dict[str, Scenario | Problem]:
    """The one wanted; else the decorated functions; else a problem; else all public functions."""
    function = getattr(module, wanted, None)
    if callable(function) and not (wanted == "Model" and is_problem(module)):
        return {wanted: function}
    functions: dict[str, Scenario] = {
        name: f for name, f in vars(module).items() if inspect.isfunction(f)
    }
    declared = {name: f for name, f in functions.items() if hasattr(f, "ksweep_declaration")}
    if is_problem(module) and (wanted == "Model" or not declared):
        return {wanted if wanted == "Model" else Path(str(module.__file__)).stem: Problem(module)}
    return {**(declared or _public_functions(module))}


def find_impl(module: types.ModuleType, name: str, wanted: str) -> Any:
    """The one wanted; else a `ModelNew`, that of the impl's name, or the only public function."""
    functions = _public_functions(module)
    only = list(functions) if len(functions) == 1 else []
    for candidate in [wanted] if wanted else ["ModelNew", name, *only]:
        if callable(found := getattr(module, candidate, None)):
            return found
    raise Refusal(
        f"{module.__file__} has no {wanted or 'ModelNew, nor just one function'}; write "
        f"--impl {name}=FILE:FUNCTION with one of its functions: {list(functions)}"
    )


def _declaration(function: Scenario) -> Declaration:
    return getattr(function, "ksweep_declaration", Declaration({}, ()))


def _parameters(function: Scenario) -> dict[str, inspect.Parameter]:
    """By the names of their axes."""
    every = inspect.signature(function).parameters.values()
    named = [p for p in every if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    return {"pass" if p.name == "pass_" else p.name: p for p in named}


def _takes_any(function: Scenario) -> bool:
    return any(p.kind == p.VAR_KEYWORD for p in inspect.signature(function).parameters.values())


def _defaults(function: Scenario) -> dict[str, list[Any]]:
    found = {name: p.default for name, p in _parameters(function).items() if name != "device"}
    for name, values in _declaration(function).defaults.items():
        found["pass" if name == "pass_" else name] = values
    several = (list, tuple, range)
    return {name: list(v) if isinstance(v, several) else [v] for name, v in found.items()}


def _describe_axis(name: str, given: list[Any], declared: bool, monotone: bool) -> Message:
    values = [dtype_name(v) if isinstance(v, torch.dtype) else v for v in given]
    required = any(value is inspect.Parameter.empty for value in values)
    plain = all(type(value) in (int, float, bool, str) for value in values)
    if declared and not plain:
        raise Refusal(f"the values of axis {name} must be numbers, text, bools or dtypes: {given}")
    choices = {"dtype": DTYPES, "pass": PASSES}.get(name, [])
    return {
        "name": name,
        "kind": "choice" if choices else "size" if monotone else "any",
        "defaults": values if plain else [],
        "choices": choices,
        "monotone": monotone,
        "optional": not required and not (plain and values),
    }


def describe(name: str, function: Scenario | Problem) -> Message:
    if isinstance(function, Problem):
        axes = [_describe_axis(*item, True, False) for item in function.defaults().items()]
        axes[0] |= {"kind": "choice", "choices": axes[0]["defaults"]}
        return {"name": name, "summary": "a KernelBench problem", "axes": axes}
    declaration = _declaration(function)
    defaults = _defaults(function)
    if stray := set(declaration.monotone) - set(defaults):
        raise Refusal(f"scenario {name}: monotone names {sorted(stray)}, which is not an axis")
    # These choose among what the function returns, so it need not name them.
    for implicit in ("impl", "phase", "pass"):
        defaults.setdefault(implicit, [])
    axes = [
        _describe_axis(axis, values, axis in declaration.defaults, axis in declaration.monotone)
        for axis, values in defaults.items()
    ]
    takes_autocast = "autocast" in _parameters(function) or _takes_any(function)
    summary = (inspect.getdoc(function) or "").partition("\n")[0]
    return {
        "name": name,
        "summary": summary,
        "axes": axes,
        "autocast_is_switch": not takes_autocast,
    }


def _wants_dtypes(function: Scenario, axis: str, parameter: inspect.Parameter) -> bool:
    annotated = parameter.annotation in (torch.dtype, "torch.dtype")
    defaults = [parameter.default, *_defaults(function).get(axis, [])]
    return annotated or any(isinstance(value, torch.dtype) for value in defaults)


def call_scenario(function: Scenario, request: Message, device: Any, added: bool) -> Workload:
    """Gives it the axes that it names, and returns a Workload whose `run` is one callable.

    If the case's impl is `added` to the scenario's own, it makes the first of those.
    """
    case, arguments = dict(request["case"]), {}
    if added:
        own = [v for v in _defaults(function).get("impl", []) if v is not inspect.Parameter.empty]
        del case["impl"]
        case |= {"impl": own[0]} if own else {}
    parameters = _parameters(function)
    for axis, parameter in parameters.items():
        if axis == "device":
            arguments["device"] = device
        elif axis in request["tensors"]:
            arguments[axis] = make_tensor(request["tensors"][axis], dtype_of(case), device)
        elif axis in case:
            as_dtype = _wants_dtypes(function, axis, parameter)
            arguments[parameter.name] = getattr(torch, case[axis]) if as_dtype else case[axis]
    if _takes_any(function):
        arguments |= {axis: value for axis, value in case.items() if axis not in parameters}
    result = function(**arguments)
    if not isinstance(result, Workload) and not callable(result):
        raise Refusal(
            f"the scenario returned {type(result).__name__}; return a ksweep.Workload or a callable"
        )
    workload = result if isinstance(result, Workload) else Workload(run=result)
    if added and isinstance(workload.run, Mapping):
        named = request["case"]["impl"]
        case.setdefault("impl", named if named in workload.run else next(iter(workload.run)))
    return _choose(workload, case, set(parameters))


def _pick(options: Any, axis: str, case: Message) -> Any:
    if case.get(axis) not in options:
        names = ",".join(map(str, options))
        found = f"has no {axis} {case[axis]}" if axis in case else f"needs a value of {axis}"
        raise Refusal(f"the workload {found}; pass -a {axis}={names}, or some of those")
    return options[case[axis]]


def _choose(workload: Workload, case: Message, named: set[str]) -> Workload:
    if (workload.run is None) == (workload.phases is None):
        raise Refusal("a Workload needs either run= or phases=")
    several = workload.run is not None and not callable(workload.run)
    # Otherwise every value of the axis would time the same thing under a different label.
    for axis, used in (("impl", several), ("phase", workload.phases is not None)):
        if axis in case and not used and axis not in named:
            raise Refusal(f"nothing in the scenario depends on {axis}; remove that axis")
    if workload.phases is not None:
        _pick(workload.phases, "phase", case)
    fields = vars(workload) | ({"run": _pick(workload.run, "impl", case)} if several else {})
    if isinstance(workload.inputs, torch.Tensor):
        fields["inputs"] = (workload.inputs,)
    return Workload(**fields)
