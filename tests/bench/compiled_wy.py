"""The Householder scenario by the WY formulas in plain PyTorch, under torch.compile."""

import ksweep
import torch


def wy(a):
    identity = torch.eye(*a.shape[1:], dtype=a.dtype, device=a.device)
    v = a.tril(-1) + identity
    tau = 2 / v.square().sum(1, keepdim=True)
    gram = ((v.mT @ v) * tau).triu(1)
    z = torch.linalg.solve_triangular(gram, v[:, : a.shape[2]].mT, upper=True, unitriangular=True)
    return identity - v @ (tau.mT * z)


def reference(a):
    return torch.linalg.householder_product(a, 2 / (1 + a.tril(-1).square().sum(1)))


@ksweep.scenario(pass_="fwd_bwd", b=[2], d=[16], r=[4], backend=["inductor"])
def compiled_wy(b, d, r, backend, device):
    return ksweep.Workload(
        run=torch.compile(wy, backend=backend, fullgraph=True),
        inputs=torch.randn(b, d, r, device=device),
        loss=lambda q: q.abs().sum(),
        reference=reference,
    )
