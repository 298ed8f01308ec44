"""KernelBench problems as scenarios: a `Model`, `get_init_inputs()` and `get_inputs()`."""

from __future__ import annotations

import ast
import sys
import types
from pathlib import Path
from typing import Any

import torch

from ksweep._scenario import Workload
from ksweep._worker.protocol import Message
from ksweep._worker.structures import map_tensors
from ksweep._worker.switches import seed_everything
from ksweep._worker.values import tied

ORIGINAL = "model"


def is_problem(module: types.ModuleType) -> bool:
    return all(
        callable(getattr(module, n, None)) for n in ("Model", "get_inputs", "get_init_inputs")
    )


def _assigned(node: ast.stmt) -> list[str]:
    """The names to which a statement gives constants, such as `m, n = 4096, 2 * 1024`."""
    if not isinstance(node, (ast.Assign, ast.AnnAssign)) or node.value is None:
        return []
    if any(isinstance(part, ast.Name) for part in ast.walk(node.value)):
        return []
    targets = node.targets if isinstance(node, ast.Assign) else [node.target]
    return [n.id for target in targets for n in ast.walk(target) if isinstance(n, ast.Name)]


class Problem:
    def __init__(self, module: types.ModuleType) -> None:
        self._module, self._path = module, Path(str(module.__file__))
        self._statements = ast.parse(self._path.read_bytes()).body
        self._latest: tuple[Message, Message] = ({}, vars(module))

    def _constants(self) -> dict[str, Any]:
        names = [name for node in self._statements for name in _assigned(node)]
        return {name: getattr(self._module, name, None) for name in names if name[0] != "_"}

    def sizes(self) -> dict[str, int]:
        """Its whole numbers. Those of `shape = (64, 32)` are `shape_0` and `shape_1`."""
        found = {}
        for name, value in self._constants().items():
            if type(value) is int:
                found[name] = value
            elif type(value) in (tuple, list) and all(type(item) is int for item in value):
                found |= {f"{name}_{i}": item for i, item in enumerate(value)}
        return found

    def defaults(self) -> dict[str, list[Any]]:
        sizes = {name: [size] for name, size in self.sizes().items()}
        return {"impl": [ORIGINAL], "pass": ["fwd"], "dtype": ["float32"]} | sizes

    def _names(self, case: Message) -> Message:
        """The file is run again with the case's sizes, so that those made from them follow."""
        changes = {name: case[name] for name, size in self.sizes().items() if case[name] != size}
        if changes == self._latest[0]:
            return self._latest[1]
        names = {"__name__": self._module.__name__, "__file__": str(self._path)}
        for node in self._statements:
            exec(compile(ast.Module([node], []), str(self._path), "exec"), names)
            for name in _assigned(node):
                value: Any = names[name]
                if type(value) in (tuple, list):
                    value = type(value)(changes.get(f"{name}_{i}", v) for i, v in enumerate(value))
                names[name] = changes.get(name, value)
        self._latest = (changes, names)
        return names

    def inputs(self, request: Message, device: Any) -> tuple[Any, ...]:
        dtype = getattr(torch, request["case"]["dtype"])
        get_inputs = self._names(request["case"])["get_inputs"]
        seed_everything(request["seed"] ^ 1)  # Or they would be the first weights over again.
        made = tuple(get_inputs())
        cast = map_tensors(lambda t: t.to(device, dtype if t.is_floating_point() else None), made)
        return tuple(tied(cast, made))

    def workload(self, request: Message, device: Any, solution: Any) -> Workload:
        """`solution` is a class with the signatures of `Model`, a plain function, or None."""
        names, dtype = self._names(request["case"]), getattr(torch, request["case"]["dtype"])

        def build(kind: Any) -> Any:
            seed_everything(request["seed"])
            return kind(*names["get_init_inputs"]()).to(device, dtype)

        model = build(names["Model"])
        # Another object than the reference: a stock model is judged as any solution would be.
        run = solution or model.__call__
        if isinstance(solution, type):
            _share_sizes(names, vars(sys.modules[solution.__module__]))
            run = build(solution)
            _share_weights(model, run)
        return Workload(run, self.inputs(request, device), reference=model)


def _share_sizes(problem: Message, solution: Message) -> None:
    """A solution often repeats the problem's sizes."""
    for name, value in problem.items():
        if type(value) in (int, tuple, list) and type(solution.get(name)) is type(value):
            solution[name] = value


def _share_weights(model: Any, solution: Any) -> None:
    """By name, and then the rest in order, if all of their shapes match."""
    own, given = solution.state_dict(), model.state_dict()
    shared = {name: w for name, w in given.items() if name in own and own[name].shape == w.shape}
    names = [name for name in own if name not in shared]
    weights = [weight for name, weight in given.items() if name not in shared]
    if [own[name].shape for name in names] == [weight.shape for weight in weights]:
        shared |= dict(zip(names, weights))
    solution.load_state_dict(shared, strict=False)
