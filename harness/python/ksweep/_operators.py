"""Our kernels, as PyTorch operators."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import TYPE_CHECKING

from ksweep._home import Error, prefix, sources

if TYPE_CHECKING:
    import torch


def _built_prefix() -> Path:
    import torch

    if sources().is_dir():
        from ksweep._builds import NATIVE, Build

        build = Build(NATIVE)
        # There the build would be timed, or be taken for a hang.
        if "ksweep._worker.main" in sys.modules and not build.exists():
            raise Error(
                f"ksweep's kernels are not built for PyTorch {torch.__version__} yet; run "
                "`ksweep doctor` in its environment, or call them once outside a sweep"
            )
        return build.make(redraws="ipykernel" in sys.modules or sys.stderr.isatty())
    built_with = (prefix() / "lib/ksweep/torch.txt").read_text().splitlines()[0]
    # Merely loading code for another libtorch can crash.
    if built_with != torch.__version__:
        raise ImportError(
            f"ksweep's kernels were built for PyTorch {built_with}, and this is "
            f"{torch.__version__}; build or install ksweep again, against this one"
        )
    return prefix()


def load_operators() -> None:
    import torch

    if not hasattr(torch.ops.ksweep, "householder_product"):
        torch.ops.load_library(str(_built_prefix() / "lib/ksweep/ksweep_operators.so"))


# What torch.compiler.assume_constant_result sets, without importing torch: the compiler then calls
# this while it traces, and leaves nothing of it in the graph.
vars(load_operators)["_dynamo_marked_constant"] = True


def householder_product(input: torch.Tensor, tau: torch.Tensor | None = None) -> torch.Tensor:
    """A faster torch.linalg.householder_product, with the same arguments.

    Without `tau`, it is 2 / |v|^2 for each reflector v, so the result is orthonormal.
    The first call registers it as torch.ops.ksweep.householder_product.
    """
    import torch

    load_operators()
    return torch.ops.ksweep.householder_product(input, tau)


def matrix_exp(input: torch.Tensor) -> torch.Tensor:
    """A faster and more accurate torch.linalg.matrix_exp, for float32 and float64.

    The first call registers it as torch.ops.ksweep.matrix_exp.
    """
    import torch

    load_operators()
    if not torch.compiler.is_compiling() and (
        torch._C._are_functorch_transforms_active()
        or torch.autograd.forward_ad.unpack_dual(input).tangent is not None
    ):
        from ksweep._exponential import Transformable

        return Transformable.apply(input)
    return torch.ops.ksweep.matrix_exp(input)
