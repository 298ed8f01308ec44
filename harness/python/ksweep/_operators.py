"""Our kernels, as PyTorch operators."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ksweep._home import prefix

if TYPE_CHECKING:
    import torch


def load_operators() -> None:
    import torch

    if hasattr(torch.ops.ksweep, "householder_product"):
        return
    built_with = (prefix() / "lib/ksweep/torch.txt").read_text().splitlines()[0]
    # Merely loading code for another libtorch can crash.
    if built_with != torch.__version__:
        raise ImportError(
            f"ksweep's kernels were built for PyTorch {built_with}, and this is "
            f"{torch.__version__}; build or install ksweep again, against this one"
        )
    torch.ops.load_library(str(prefix() / "lib/ksweep/ksweep_operators.so"))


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
