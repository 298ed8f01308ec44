"""pip install --no-build-isolation torch-householder
ksweep run scenarios/examples/outside_kernel.py -o runs/outside
"""

import ksweep
import torch
from torch_householder import torch_householder_orgqr


def with_aten(lower: torch.Tensor) -> torch.Tensor:
    vectors = with_diagonal(lower)
    return torch.linalg.householder_product(vectors, 2 / vectors.square().sum(1))


def with_diagonal(lower: torch.Tensor) -> torch.Tensor:
    return lower.tril(-1) + torch.eye(*lower.shape[1:], dtype=lower.dtype, device=lower.device)


@ksweep.scenario(
    impl=["torch_householder", "aten"],
    pass_="fwd_bwd",
    b=[1, 32],
    d=[256],
    r=[32],
    monotone=["b", "d", "r"],
)
def frames(b: int, d: int, r: int, device: torch.device) -> ksweep.Workload:
    """Anton Obukhov's torch-householder against torch.linalg.householder_product"""
    if r > d:
        raise ksweep.Skip("needs r <= d")
    return ksweep.Workload(
        run={
            "torch_householder": lambda lower: torch_householder_orgqr(with_diagonal(lower)),
            "aten": with_aten,
        },
        inputs=(torch.randn(b, d, r, device=device),),
        loss=lambda q: q.abs().sum(),
        reference=with_aten,
    )
