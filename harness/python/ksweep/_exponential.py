"""Our matrix exponential for torch.func, which transforms no derivative that is written in C++."""

from __future__ import annotations

from typing import Any

import torch


def _derivative(a: torch.Tensor, direction: torch.Tensor) -> torch.Tensor:
    return torch.ops.ksweep._derivative_corner(
        Transformable.apply(torch.ops.ksweep._derivative_block(a, direction)), direction
    )


class Transformable(torch.autograd.Function):
    @staticmethod
    def forward(a: torch.Tensor) -> torch.Tensor:
        return torch.ops.ksweep.matrix_exp(a)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[torch.Tensor], output: torch.Tensor) -> None:
        ctx.save_for_backward(*inputs)
        ctx.save_for_forward(*inputs)

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor) -> torch.Tensor:
        return _derivative(ctx.saved_tensors[0].mT, gradient)

    @staticmethod
    def jvp(ctx: Any, tangent: torch.Tensor) -> torch.Tensor:
        return _derivative(ctx.saved_tensors[0], tangent)

    @staticmethod
    def vmap(info: Any, in_dims: tuple[int], a: torch.Tensor) -> tuple[torch.Tensor, int]:
        return Transformable.apply(a.movedim(in_dims[0], 0)), 0
