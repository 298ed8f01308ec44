"""What wrong.py and right.py are made of."""

import torch
from ksweep import Workload
from torch import randn

BF16 = torch.bfloat16


def doubled(x):
    return x * 2


def itself(run, *inputs):
    return Workload(run, inputs, run)


def rms_norm(x, gain=1.0, dropped=0):
    wide, n = x.to(torch.promote_types(x.dtype, torch.float32)), x.size(-1)
    return (gain * wide * (wide[:, dropped:].square().sum(-1, True) / n).rsqrt()).to(x.dtype)


def masked_scores(scale, sentinel, dtype=torch.float32):
    future = torch.ones(64, 64, dtype=torch.bool).triu(1)

    def scores(scale):
        return lambda q, k: (q @ k.T * scale).masked_fill(future, sentinel)

    return Workload(scores(scale), randn(2, 64, 32).to(dtype).unbind(), scores(0.125))


def uneven_batch(gain_of_smallest):
    sizes = torch.tensor([100, 1, 1e-2, 1e-5]).view(4, 1, 1)
    gains = torch.tensor([1, 1, 1, gain_of_smallest]).view(4, 1, 1)
    return Workload(
        lambda a, b: a @ b * gains, (randn(4, 16, 32) * sizes, randn(32, 16)), torch.matmul
    )


def quantiser(dtype, top, rounding):
    def quantised(rounding):
        def run(x):
            scale = x.abs().amax(-1, True) / top
            return rounding(x, scale).to(dtype), scale

        return run

    exact = torch.div if dtype.is_floating_point else lambda x, scale: (x / scale).round()
    return Workload(quantised(rounding), (randn(64, 1024),), quantised(exact))


def layer(weight_of):
    """`weight_of` may spoil the weight's gradient."""
    weight = randn(32, 32, requires_grad=True)
    wide = weight.detach().double().requires_grad_()
    return Workload(
        lambda x: x @ weight_of(weight), (randn(16, 32),), lambda x: x @ wide.to(x.dtype)
    )


def with_gradient(tensor, factor):
    copy = tensor.clone()
    if copy.requires_grad:
        copy.register_hook(lambda gradient: gradient * factor)
    return copy


def remembering(key_of, function):
    seen = {}

    def run(*inputs):
        if seen.get("key") != (key := key_of(inputs[0])):
            seen.update(key=key, answer=function(*inputs))
        return seen["answer"]

    return run


def packed_weight():
    x, weight = randn(16, 32), randn(32, 32)
    packed = weight.T.contiguous()
    return Workload(lambda x, _: x @ packed.T, (x, weight), torch.mm)


def top_k(run):
    return Workload(run, (randn(8, 2048).to(BF16),), lambda x: x.topk(64))
