"""Which module an operator's call belongs to, and in which phase of a step it is made."""

from __future__ import annotations

import bisect
import contextlib
import re
import threading
from collections.abc import Iterator
from typing import Any

import torch
from torch.nn.modules import module as module_hooks
from torch.optim.optimizer import (
    register_optimizer_step_post_hook,
    register_optimizer_step_pre_hook,
)

#: The classes of the modules around a call, outermost first.
Chain = tuple[str, ...]


def _class_name(value: object) -> str:
    return re.sub(r"\W", "_", type(value).__name__) or "_"


class _Graph:
    """The modules that made the nodes of one thread's graphs. Autograd numbers nodes in order."""

    def __init__(self) -> None:
        self._numbers: list[int] = [0]
        self._chains: list[Chain] = [()]

    def switch_to(self, chain: Chain) -> None:
        self._numbers.append(torch._C._autograd._get_sequence_nr())
        self._chains.append(chain)

    def maker_of(self, node: Any) -> Chain:
        return self._chains[bisect.bisect(self._numbers, node._sequence_nr()) - 1]


class Origins:
    def __init__(self) -> None:
        self._stack: list[Chain] = []
        self._chains: dict[int, Chain] = {}  # Of each module and parameter, at its latest forward.
        self._thread = threading.get_ident()
        self._graph, self._recomputed = _Graph(), _Graph()
        self._recomputing_task: int | None = None
        self._optimizer: Chain = ()
        self._follows_backward = False

    def begin_call(self) -> None:
        self._follows_backward = False

    def _switch_to(self, chain: Chain) -> None:
        is_main = threading.get_ident() == self._thread
        (self._graph if is_main else self._recomputed).switch_to(chain)
        self._recomputing_task = None if is_main else torch._C._current_graph_task_id()

    def _enter(self, module: Any, _: Any) -> None:
        chain = (*(self._stack[-1] if self._stack else ()), _class_name(module))
        if torch._C._current_autograd_node() is None:
            self._follows_backward = False
            self._chains |= dict.fromkeys(map(id, [module, *module.parameters(False)]), chain)
        else:  # A checkpoint calls it again, without the modules around it.
            chain = self._chains.get(id(module), chain)
        self._stack.append(chain)
        self._switch_to(chain)

    def _leave(self, *_: Any) -> None:
        del self._stack[-1:]
        self._switch_to(self._stack[-1] if self._stack else ())

    def _start_step(self, optimizer: Any, *_: Any) -> None:
        self._optimizer = (_class_name(optimizer),)

    def _end_step(self, *_: Any) -> None:
        self._optimizer = ()

    @contextlib.contextmanager
    def following(self) -> Iterator[None]:
        with (
            module_hooks.register_module_forward_pre_hook(self._enter),
            module_hooks.register_module_forward_hook(self._leave, always_call=True),
            register_optimizer_step_pre_hook(self._start_step),
            register_optimizer_step_post_hook(self._end_step),
        ):
            yield

    def _maker_of(self, node: Any) -> Chain:
        if hasattr(node, "variable"):  # It adds to a parameter's gradient, and has no number.
            return self._chains.get(id(node.variable), ())
        # On a GPU, a reentrant checkpoint runs a graph that autograd's own thread has made.
        task = self._recomputing_task
        is_inner = task is not None and torch._C._current_graph_task_id() > task
        return (self._recomputed if is_inner else self._graph).maker_of(node)

    def current(self) -> tuple[str, Chain]:
        """The phase and the modules of the call that is being made."""
        if (node := torch._C._current_autograd_node()) is not None:
            self._follows_backward = True
            return "backward", self._stack[-1] if self._stack else self._maker_of(node)
        if self._stack:
            return "forward", self._stack[-1]
        # Clipping gradients and an update written by hand belong with the optimizer.
        updates = self._optimizer or (self._follows_backward and not torch.is_grad_enabled())
        return "optimizer" if updates else "forward", self._optimizer
