"""Figures of our exponential that take Python: BUILD jax, errors or products. It prints numbers."""

import importlib.util
import os
import statistics
import sys
import time

import torch
from running import EXPONENTIAL_CELLS

sys.path.insert(0, f"{sys.argv[1]}/lib/ksweep/python")
matrix_exp = importlib.import_module("ksweep").matrix_exp


def lower_of(b, d):
    return torch.randn(b, d, d, generator=torch.Generator().manual_seed(0)).tril(-1)


def our_step(lower):
    return torch.autograd.grad(matrix_exp(lower - lower.mT).abs().sum(), lower)[0]


def seconds_of(call):
    start, calls = time.perf_counter(), 0
    while calls == 0 or time.perf_counter() - start < 0.1:
        call()
        calls += 1
    return (time.perf_counter() - start) / calls


def jax():
    """JAX's time over ours in each cell, on one core and in turns."""
    if importlib.util.find_spec("jax") is None:
        return
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    import jax

    step = jax.jit(jax.grad(lambda x: abs(jax.scipy.linalg.expm(x - x.mT)).sum()))
    for b, d in EXPONENTIAL_CELLS:
        lower = lower_of(b, d)
        same = jax.numpy.asarray(lower.numpy())
        lower.requires_grad_()
        calls = [lambda x=same: step(x).block_until_ready(), lambda x=lower: our_step(x)]
        pairs = [list(map(seconds_of, calls)) for _ in range(4)][1:]
        theirs, ours = map(statistics.median, zip(*pairs, strict=True))
        print(f"| {b} | {d} | {1e3 * ours:.3g} | {1e3 * theirs:.3g} |", file=sys.stderr)
        yield theirs / ours


def errors():
    """Ours over ATen's, for the result and for gradients of three sizes."""

    def answers(function, a, seed):
        result = function(a.requires_grad_())
        return [
            result,
            *(
                torch.autograd.grad(result, a, size * seed, retain_graph=True)[0]
                for size in (1e-3, 1, 1e3)
            ),
        ]

    for b, d in EXPONENTIAL_CELLS:
        lower, seed = lower_of(b, d), torch.randn(b, d, d)
        wanted = answers(torch.matrix_exp, (lower - lower.mT).double(), seed.double())
        found = (answers(one, lower - lower.mT, seed) for one in (matrix_exp, torch.matrix_exp))
        for right, *both in zip(wanted, *found, strict=True):
            ours, atens = (((one - right).abs().max() / right.abs().max()).item() for one in both)
            yield ours / max(atens, 2**-22)


def products():
    """Those that forward and backward make at 1 x 1024."""
    lower = lower_of(1, 1024).requires_grad_()
    with torch.profiler.profile() as profile:
        our_step(lower)
    yield sum(event.name == "aten::baddbmm_" for event in profile.events())


if __name__ == "__main__":
    torch.set_num_threads(1)
    print(*{"jax": jax, "errors": errors, "products": products}[sys.argv[2]]())
