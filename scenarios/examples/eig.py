"""ksweep run scenarios/examples/eig.py -o runs/eig"""

import ksweep
import torch


@ksweep.scenario(n=[10, 100, 1000], threads=[1, 2, 4], monotone="n")
def eig(n: int, device: torch.device) -> ksweep.Workload:
    """Backward alone of linalg.eig on P diag(l) P^-1, over a retained graph"""
    basis = torch.rand(n, n, dtype=torch.float64, device=device)
    spectrum = torch.rand(n, dtype=torch.float64, device=device)
    matrix = (basis * spectrum @ basis.inverse()).requires_grad_()
    values, vectors = torch.linalg.eig(matrix)

    # A complex eigenvector has no fixed phase, so PyTorch refuses a gradient that would turn it.
    # The spectrum is real and all-ones gradients are valid, unless rounding has merged two
    # eigenvalues into a complex pair. Their turning part is then removed, and a metric says so.
    ones = torch.ones_like(vectors)
    turning = (vectors.detach().conj() * ones).sum(0).imag
    seeds = (torch.ones_like(values), ones - 1j * turning * vectors.detach())

    def backward() -> torch.Tensor:
        return torch.autograd.grad((values, vectors), matrix, seeds, retain_graph=True)[0]

    def check(gradient: torch.Tensor) -> bool:
        # Adding t I adds t to each eigenvalue and moves no eigenvector, so the trace must be n.
        return bool((gradient.trace() - n).abs() <= 1e-7 * n * gradient.abs().max())

    adjusted = int((turning != 0).sum())
    return ksweep.Workload(run=backward, check=check, metrics={"adjusted_gradients": adjusted})
