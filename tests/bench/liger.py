"""Five of Liger-Kernel's layers beside plain PyTorch. It needs liger-kernel 0.6.4.

TRITON_INTERPRET=1 ksweep run tests/bench/liger.py --samples 1
"""

import os

import ksweep
import torch
import torch.nn.functional as F
import triton.language as tl
from liger_kernel.ops import layer_norm, rms_norm
from liger_kernel.ops.cross_entropy import LigerCrossEntropyFunction
from liger_kernel.ops.layer_norm import LigerLayerNormFunction
from liger_kernel.ops.rms_norm import LigerRMSNormFunction
from liger_kernel.ops.rope import LigerRopeFunction
from liger_kernel.ops.swiglu import LigerSiLUMulFunction

# Triton's interpreter lacks libdevice, from which these two take rsqrt.
if os.environ.get("TRITON_INTERPRET") == "1":
    layer_norm.rsqrt = rms_norm.rsqrt = lambda x: tl.rsqrt(x)


def rotated(x, cos, sin):
    first, second = x.chunk(2, -1)
    return x * cos[:, None] + torch.cat([-second, first], -1) * sin[:, None]


@ksweep.scenario(
    layer=["rms_norm", "layer_norm", "swiglu", "rope", "cross_entropy"],
    pass_=["fwd", "bwd", "fwd_bwd"],
)
def liger(layer, device, rows=8, width=96):
    x, y = (torch.randn(rows, width, device=device) for _ in range(2))
    weight = torch.nn.Parameter(torch.ones(width, device=device))
    bias = torch.nn.Parameter(torch.zeros(width, device=device))
    q, k = (torch.randn(1, heads, rows, 32, device=device, requires_grad=True) for heads in (4, 2))
    angles = torch.randn(1, rows, 16, device=device).repeat(1, 1, 2)
    return ksweep.Workload(
        *{
            "rms_norm": (
                lambda x, w: LigerRMSNormFunction.apply(x, w, 1e-6),
                (x, weight),
                lambda x, w: F.rms_norm(x, [width], w, 1e-6),
            ),
            "layer_norm": (
                lambda x, w, b: LigerLayerNormFunction.apply(x, w, b, 1e-6),
                (x, weight, bias),
                lambda x, w, b: F.layer_norm(x, [width], w, b, 1e-6),
            ),
            "swiglu": (LigerSiLUMulFunction.apply, (x, y), lambda a, b: F.silu(a) * b),
            "rope": (
                LigerRopeFunction.apply,
                (q, k, angles.cos(), angles.sin()),
                lambda q, k, cos, sin: (rotated(q, cos, sin), rotated(k, cos, sin)),
            ),
            "cross_entropy": (
                lambda logits, target: LigerCrossEntropyFunction.apply(logits, target, None)[0],
                (x, torch.randint(width, (rows,), device=device)),
                F.cross_entropy,
            ),
        }[layer]
    )
