"""Kernels of any size, each with a twin that is wrong in its very last element."""

import ksweep
import torch
from torch.nn import functional


class SpoilsLastGradient(torch.autograd.Function):
    @staticmethod
    def forward(context, tensor):
        return tensor.view_as(tensor)

    @staticmethod
    def backward(context, gradient):
        return spoiled(gradient.clone(memory_format=torch.contiguous_format))


def spoiled(tensor):
    """Its last element is off by half of the largest in its last row, and then by a half."""
    row = tensor.detach()[(-1,) * (tensor.dim() - 1)]
    row[-1] += row.abs().max().float() / 2 + 0.5
    return tensor


def timed(kernel, impl, pass_):
    def run(first, *others):
        if impl != "wrong_last":
            return kernel(first, *others)
        if pass_ == "fwd":
            return spoiled(kernel(first, *others))
        return kernel(SpoilsLastGradient.apply(first), *others)

    return run


def plain_attention(query, key, value):
    scores = query @ key.mT / query.size(-1) ** 0.5
    is_future = torch.ones(scores.shape[-2:], dtype=torch.bool, device=query.device).triu(1)
    return scores.masked_fill(is_future, -torch.inf).softmax(-1) @ value


def fused_attention(query, key, value):
    return functional.scaled_dot_product_attention(query, key, value, is_causal=True)


def norm(x):
    """It couples all the elements, so no slice of it is independent."""
    return x.norm(dim=1).norm()[None]


def convolution(images, weight):
    return functional.conv2d(images, weight, padding=1)


# For each kind: the kernel, the reference, and the inputs' shapes if the first has n elements.
KINDS = {
    "elementwise": (torch.relu, lambda x: x.clamp_min(0), lambda n: [(n // 4096, 4096)]),
    "row_sums": (lambda x: x.sum(1), lambda x: x.sum(-1), lambda n: [(n // 4096, 4096)]),
    "norm": (norm, norm, lambda n: [(n // 4096, 4096)]),
    "matmul": (torch.mm, torch.matmul, lambda n: [(n // 128, 128), (128, 96)]),
    "convolution": (convolution, convolution, lambda n: [(n // 2**15, 8, 64, 64), (8, 8, 3, 3)]),
    "attention": (fused_attention, plain_attention, lambda n: [(2, n // 2**15, 256, 64)] * 3),
}


@ksweep.scenario(impl=["right", "wrong_last"], pass_=["fwd"], dtype=[torch.float32])
def large(impl, pass_, device, dtype, kind="elementwise", mib=16):
    kernel, reference, shapes = KINDS[kind]
    elements = mib * 2**20 // dtype.itemsize
    inputs = [
        torch.empty(shape, dtype=dtype, device=device).uniform_(-1, 1) for shape in shapes(elements)
    ]
    return ksweep.Workload(
        timed(kernel, impl, pass_), inputs, None if impl == "unjudged" else reference
    )


@ksweep.scenario(impl=["right", "wraps"])
def row_sums(impl, device, rows=2**19 + 64, columns=4096, offset_bits=31):
    """The twin keeps a row's offset in a signed 32-bit integer, and so reads an earlier row."""
    x = torch.empty(rows, columns, dtype=torch.bfloat16, device=device)
    pattern = torch.randn(
        4099, columns, device=device
    )  # Drawing every element would take a minute.
    for block in x.split(len(pattern)):
        block.copy_(pattern[: len(block)] + torch.randn(len(block), 1, device=device))

    def run(x):
        reach = len(x) if impl == "right" else 2**offset_bits // columns
        return torch.cat([x[:reach].sum(1), x[: max(len(x) - reach, 0)].sum(1)])

    return ksweep.Workload(run, (x,), lambda x: x.sum(1))


@ksweep.scenario(impl=["right", "wrong_last"], pass_=["fwd"], dtype=[torch.bfloat16])
def attention(impl, pass_, device, dtype, batch=4, heads=32, tokens=8192, width=128):
    inputs = [
        torch.randn(batch, heads, tokens, width, dtype=dtype, device=device) for _ in range(3)
    ]
    return ksweep.Workload(timed(fused_attention, impl, pass_), inputs, plain_attention)
