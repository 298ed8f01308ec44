"""ksweep run scenarios/examples/jacobian.py -o runs/jacobian"""

import ksweep
import torch


def by_rows(x: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    x = x.detach().requires_grad_()
    y = torch.tanh(weight @ x)
    return torch.stack([torch.autograd.grad(row, x, retain_graph=True)[0] for row in y])


def by_vmap(x: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    y, pull_back = torch.func.vjp(lambda x: torch.tanh(weight @ x), x)
    return torch.func.vmap(pull_back)(torch.eye(len(y), device=y.device))[0]


def by_jacrev(x: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    return torch.func.jacrev(lambda x: torch.tanh(weight @ x))(x)


@ksweep.scenario(impl=["loop", "vmap", "jacrev"], n=[16, 256], monotone="n")
def jacobian(n: int, device: torch.device) -> ksweep.Workload:
    """The Jacobian of tanh(W x), a row at a time against all at once"""
    return ksweep.Workload(
        run={"loop": by_rows, "vmap": by_vmap, "jacrev": by_jacrev},
        inputs=(torch.randn(n, device=device), torch.randn(n, n, device=device) / n**0.5),
        reference=lambda x, weight: (1 - torch.tanh(weight @ x) ** 2)[:, None] * weight,
    )
