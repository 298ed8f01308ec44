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

    def rewind(self) -> None:
        """Gives the weights the values that they had before the first step."""
        for weight, values in self._first:
            copy_into(weight.data, values)

    def observe(self, run: Callable[..., Any], inputs: tuple[Any, ...]) -> Any:
        """The step's output and its gradients. The weights are put back afterwards.

        Neither depends on the optimizer's state, which the timed calls have changed.
        """
        gradients: dict[str, Tensor] = {}
        before: list[tuple[Tensor, Tensor]] = []

        def note(name: str, weight: Tensor, gradient: Tensor) -> None:
            if name not in gradients:
                before.append((weight, weight.detach().to("cpu", copy=True)))
            gradients[name] = gradient.detach() + gradients.get(name, torch.zeros_like(gradient))

        with contextlib.ExitStack() as hooks:
            for name, weight in self._weights:
                hooks.enter_context(
                    weight.register_hook(partial(note, f"the gradient of {name}", weight))
                )
            try:
                output = run(*inputs)
            finally:
                for weight, values in before:
                    copy_into(weight.data, values)
        self._first = self._first or before
        return {"output": output, **gradients} if gradients else output
