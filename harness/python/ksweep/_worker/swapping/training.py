"""Lets the check judge a training step, which runs its own backward pass and updates weights."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from ksweep._worker.pieces import copy_into
from ksweep._worker.tensors import Tensor


class TrainingSteps:
    """A call that turns out to be none is left as it is."""

    def __init__(self, weights: list[tuple[str, Tensor]]) -> None:
        self._weights = [
            (name or f"parameter {i}", w) for i, (name, w) in enumerate(weights) if w.requires_grad
        ]
        self._first: list[tuple[Tensor, Tensor]] = []
        self._gradients: dict[str, Tensor] = {}  # So far, in the step that is observed.

    def is_updating(self) -> bool:
        """Whether the step that is observed is past its backward pass, and in its optimizer."""
        is_backward = torch._C._current_graph_task_id() != -1
        return bool(self._gradients) and not is_backward and not torch.is_grad_enabled()

    def rewind(self) -> None:
        """Gives the weights the values that they had before the first step."""
        for weight, values in self._first:
            copy_into(weight.data, values)

    def observe(self, call: Callable[[], Any]) -> tuple[Any, dict[str, Tensor]]:
        """The step's output, and its gradients by their names. The weights are put back afterwards.

        Neither depends on the optimizer's state, which the timed calls have changed.
        """
        gradients: dict[str, Tensor] = {}
        self._gradients = gradients
        before: list[tuple[Tensor, Tensor]] = []

        def note(name: str, weight: Tensor, gradient: Tensor) -> None:
            if name not in gradients:
                before.append((weight, weight.detach().to("cpu", copy=True)))
            gradients[name] = gradient.detach() + gradients.get(name, torch.zeros_like(gradient))

        with contextlib.ExitStack() as hooks:
            for name, weight in self._weights:
                hooks.enter_context(weight.register_hook(partial(note, name, weight)))
            try:
                output = call()
            finally:
                self._gradients = {}
                for weight, values in before:
                    copy_into(weight.data, values)
        self._first = self._first or before
        weights = self._weights if gradients else []
        return output, {
            f"{name}.grad": gradients[name] if name in gradients else torch.zeros_like(weight)
            for name, weight in weights
        }
