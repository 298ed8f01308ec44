"""Row sums in Triton against PyTorch's, with block sizes to tune as in docs/reference/tuning.md."""

import ksweep
import torch
import triton
import triton.language as tl


@triton.jit  # type: ignore[untyped-decorator]
def sum_rows(
    x: tl.tensor, out: tl.tensor, m: int, n: int, ROWS: tl.constexpr, COLUMNS: tl.constexpr
) -> None:
    rows = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    total = tl.zeros((ROWS, COLUMNS), tl.float32)
    start = 0
    while start < n:  # Triton's interpreter cannot take a range up to n with NumPy 2.4.
        columns = start + tl.arange(0, COLUMNS)
        inside = (rows[:, None] < m) & (columns[None, :] < n)
        total += tl.load(x + rows[:, None] * n + columns[None, :], inside, other=0.0)
        start += COLUMNS
    tl.store(out + rows, tl.sum(total, 1), rows < m)


@ksweep.scenario(impl=["torch", "triton"], n=[256, 4096, 65536], monotone=["n"])
def row_sums(
    device: torch.device, n: int, m: int = 1024, rows: int = 1, columns: int = 256, warps: int = 4
) -> ksweep.Workload:
    def ours(x: torch.Tensor) -> torch.Tensor:
        out = x.new_empty(m)
        sum_rows[(triton.cdiv(m, rows),)](x, out, m, n, rows, columns, num_warps=warps)
        return out

    return ksweep.Workload(
        run={"torch": lambda x: x.sum(1), "triton": ours},
        inputs=torch.randn(m, n, device=device),
        reference=lambda x: x.sum(1),
        bytes=4 * m * (n + 1),
    )
