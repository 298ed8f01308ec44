"""Row sums in Triton against PyTorch's, with block sizes to tune. docs/tuning.md has the command."""

import ksweep
import torch
import triton
import triton.language as tl


@triton.jit
def sum_rows(x, out, m, n, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    rows = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    total = tl.zeros((ROWS, COLUMNS), tl.float32)
    for start in range(0, n, COLUMNS):
        columns = start + tl.arange(0, COLUMNS)
        inside = (rows[:, None] < m) & (columns[None, :] < n)
        total += tl.load(x + rows[:, None] * n + columns[None, :], inside, other=0.0)
    tl.store(out + rows, tl.sum(total, 1), rows < m)


@ksweep.scenario(impl=["torch", "triton"], n=[256, 4096, 65536], monotone=["n"])
def row_sums(device, n, m=1024, rows=1, columns=256, warps=4):
    def ours(x):
        out = x.new_empty(m)
        sum_rows[(triton.cdiv(m, rows),)](x, out, m, n, rows, columns, num_warps=warps)
        return out

    return ksweep.Workload(
        run={"torch": lambda x: x.sum(1), "triton": ours},
        inputs=torch.randn(m, n, device=device),
        reference=lambda x: x.sum(1),
        bytes=4 * m * (n + 1),
    )
