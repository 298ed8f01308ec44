"""Work of the kinds and sizes that people time. The durations in the names are an H100's.

It is both a scenario and a plain module, so ksweep and the outside timers time the same calls.
"""

import os

import torch
import torch.nn.functional as F
import triton
import triton.language as tl

#: The simulated GPU computes every value on the host, so there each size is divided by this.
SHRINK = 16 if "SIMULATED_GPU_ID" in os.environ else 1


@triton.jit
def _softmax_rows(x, out, columns: tl.constexpr):
    offsets = tl.program_id(0) * columns + tl.arange(0, columns)
    row = tl.load(x + offsets)
    powers = tl.exp(row - tl.max(row, 0))
    tl.store(out + offsets, powers / tl.sum(powers, 0))


def _random(*sizes, dtype=torch.float32):
    return torch.randn(sizes, device="cuda", dtype=dtype)


def _negate(elements):
    x = _random(elements // SHRINK**2)
    return lambda: -x


def _matmul():
    a, b = (_random(12288 // SHRINK**2, 12288 // SHRINK**2, dtype=torch.bfloat16) for _ in "ab")
    return lambda: a @ b


def _softmax():
    x = _random(8192 // SHRINK, 4096 // SHRINK)
    out = torch.empty_like(x)
    return lambda: _softmax_rows[(len(x),)](x, out, x.shape[1], num_warps=8)


def _convolution():
    """In float32, where cuDNN may use TF32."""
    channels = 256 // SHRINK
    x, weight = _random(32 // SHRINK, channels, 56, 56), _random(channels, channels, 3, 3)
    return lambda: F.conv2d(x, weight, padding=1)


def _attention():
    q, k, v = (_random(4, 32 // SHRINK, 4096 // SHRINK, 128, dtype=torch.bfloat16) for _ in "qkv")
    return lambda: F.scaled_dot_product_attention(q, k, v, is_causal=True)


#: Attention comes last, so that it is not the first case of its worker.
KERNELS = {
    "negate_5us": lambda: _negate(2**21),
    "negate_50us": lambda: _negate(2**24),
    "matmul_5ms": _matmul,
    "triton_softmax": _softmax,
    "convolution": _convolution,
    "attention": _attention,
}


def timed_kernels(kernel):
    torch.manual_seed(0)
    return KERNELS[kernel]()
