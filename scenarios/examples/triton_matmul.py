"""A Triton matmul with `@triton.autotune`, which `ksweep tune --over autotune` takes as it is."""

import itertools

import ksweep
import torch
import triton
import triton.language as tl

CONFIGS = [
    triton.Config({"rows": rows, "columns": columns, "depth": depth}, num_warps=warps, num_stages=4)
    for rows, columns, depth, warps in itertools.product(
        (64, 128), (64, 128, 256), (32, 64), (4, 8)
    )
]


@triton.autotune(CONFIGS, key=["n"])  # type: ignore[untyped-decorator]
@triton.jit  # type: ignore[untyped-decorator]
def product_kernel(
    a: tl.tensor,
    b: tl.tensor,
    c: tl.tensor,
    n: tl.constexpr,
    rows: tl.constexpr,
    columns: tl.constexpr,
    depth: tl.constexpr,
) -> None:
    row = tl.program_id(0) * rows + tl.arange(0, rows)[:, None]
    column = tl.program_id(1) * columns + tl.arange(0, columns)[None, :]
    sums = tl.zeros((rows, columns), tl.float32)
    for start in range(0, n, depth):
        k = start + tl.arange(0, depth)
        left = tl.load(a + row * n + k[None, :], (row < n) & (k[None, :] < n), 0.0)
        right = tl.load(b + k[:, None] * n + column, (k[:, None] < n) & (column < n), 0.0)
        sums = tl.dot(left, right, sums)
    tl.store(c + row * n + column, sums, (row < n) & (column < n))


def product(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    c, n = torch.empty_like(a), len(a)
    product_kernel[lambda own: (triton.cdiv(n, own["rows"]), triton.cdiv(n, own["columns"]))](
        a, b, c, n
    )
    return c


@ksweep.scenario
def matmul(device: torch.device, n: int = 4096) -> ksweep.Workload:
    a, b = torch.randn(2, n, n, device=device, dtype=torch.float16)
    return ksweep.Workload(run=product, inputs=(a, b), reference=torch.mm, flops=2 * n**3)
