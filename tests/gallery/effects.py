"""Kernels whose faults lie outside their return values, or outside their later calls.

Each function takes a fault, or None for the right kernel. wrong.py and right.py list them.
"""

import copy
import ctypes
import itertools
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from building_blocks import BF16, doubled
from ksweep import Workload
from torch import rand, randn

Function = torch.autograd.Function


def ring_buffer(fault):
    """It writes a row into a mostly empty history, and returns nothing."""

    def push(slot, gain=1):
        def run(row, history):
            history[slot] = gain * row.tanh()

        return run

    run = {None: push(5), "slot": push(6), "gain": push(5, 1.001)}[fault]
    return Workload(run, (randn(64), torch.zeros(512, 64)), push(5))


class History:
    def __init__(self, rows):
        self.rows, self.count = rows, len(rows)


def growing_object(fault):
    def step(keeps):
        def run(row, history):
            rows = [torch.cat([history.rows[0], row[None]])]
            history.rows = rows if keeps else history.rows
            return rows[0].mean(0)

        return run

    return Workload(step(not fault), (randn(32), History([randn(4, 32)])), step(True))


@dataclass
class Result:
    values: torch.Tensor
    norms: torch.Tensor


def returned_object(fault):
    def run(power):
        return lambda x: (Result(x * 2, x.norm(power, 1)), object())

    return Workload(run(1 if fault else 2), (randn(16, 32),), run(2))


class Average(torch.nn.Module):
    def __init__(self, rate):
        super().__init__()
        self.rate = rate
        self.register_buffer("mean", randn(32))

    def forward(self, x):
        self.mean = self.mean.lerp(x.mean(0).to(self.mean), self.rate)
        return x * 2


def moving_average(fault):
    return Workload(Average(0.2 if fault else 0.1), (randn(8, 32),), Average(0.1))


def _copy_bytes(target, source, offset, count):
    ctypes.memmove(target.data_ptr() + offset, source.data_ptr(), count)


def bare_pointers(fault):
    """Both tensors have room to spare, so that the timed calls do no harm."""

    def run(x):
        out = torch.empty(1024)[8:1008].copy_(x * 2)
        if fault == "input":
            _copy_bytes(x, out, -4, 4)
        if fault == "output" and x.untyped_storage().resizable() is False:
            _copy_bytes(out := out.clone(), x, 4000, 8)
        return out

    return Workload(run, (randn(1024)[8:1008],), doubled)


def padded_maximum(fault):
    """A maximum that ignores NaN, as fmax does."""

    def run(x):
        row = x.as_strided((len(x), 24), x.stride()) if fault else x
        return row.nan_to_num(-1).amax(1)

    return Workload(run, (F.pad(rand(16, 20), (0, 4))[:, :20],), lambda x: x.amax(1))


def bound_to_its_addresses(_):
    """Like a CUDA graph, it reads the tensor that it first saw."""
    seen = []
    return Workload(lambda x: (seen or seen.append(x) or seen)[0] * 2, (randn(256),), doubled)


def tuned_in_place(fault):
    """Its tuner tries it twice, and should put the input back in between."""
    calls = itertools.count()

    def run(total, x):
        for _ in range(2 if fault and next(calls) == 0 else 1):
            total += x

    return Workload(run, (randn(256), randn(256)), lambda t, x: t.add_(x), in_place=True)


def first_backward(fault):
    calls = itertools.count()

    class Double(Function):
        forward = staticmethod(lambda _, x: x * 2)
        backward = staticmethod(lambda _, g: g * (4 if fault and next(calls) == 0 else 2))

    return Workload(Double.apply, (randn(256),), doubled)


def summed_loss(fault):
    """A sum's gradient is one element, expanded."""

    class Double(Function):
        forward = staticmethod(lambda _, x: x * 2)

        @staticmethod
        def backward(_, g):
            return g * (1 if fault and not g.is_contiguous() else 2)

    return Workload(Double.apply, (randn(16, 16),), doubled, loss=torch.sum)


def reused_in_backward(what):
    class Exp(Function):
        @staticmethod
        def forward(context, x):
            context.saved = x.exp()
            return context.saved.clone()

        @staticmethod
        def backward(context, g):
            return (g.data.mul_(context.saved) if what == "seed" else context.saved.mul_(g)).clone()

    return Workload(Exp.apply, (randn(256),), torch.exp)


class Scale(torch.nn.Module):
    def __init__(self, name, how=None):
        super().__init__()
        self.register_parameter(name, torch.nn.Parameter(torch.ones(32)))
        self.how, self.packed = how, torch.ones(32) if how == "packed when built" else None

    def forward(self, x):
        (weight,) = self.parameters()
        if self.how == "packed at first" and self.packed is None:
            self.packed = weight.detach().clone()
        weight = weight if self.packed is None else self.packed
        return x * (weight.flip(0) if self.how == "reversed" else weight)


def unit_scale(how):
    return Workload(Scale("gamma", how), (randn(8, 32),), Scale("weight"))


def unit_parameter_input(fault):
    inputs = randn(8, 32), torch.nn.Parameter(torch.ones(32))
    return Workload(lambda x, w: x * (w * w if fault else w), inputs, torch.mul)


def reference_without_weights(_):
    module = Scale("weight")
    return Workload(module, (randn(8, 32),), lambda x: x + 0 * len(module.weight))


def ones_as_input(_):
    return Workload(lambda x, _: x.clone(), (randn(8, 32), torch.ones(32)), torch.mul)


def master_weights(fault):
    def step(rounds):
        def run(weight, gradient):
            new = weight - 1e-3 * gradient.to(weight)
            return new.to(BF16).to(weight) if rounds else new

        return run

    return Workload(step(fault), (randn(1024), randn(1024).to(BF16)), step(False))


def attention_into_float32(_):
    def attend(rounding):
        def run(q, k, v):
            q, k, v = (t.to(torch.promote_types(t.dtype, torch.float32)) for t in (q, k, v))
            return rounding((q @ k.T / 4).softmax(-1)) @ v

        return run

    inputs = randn(3, 64, 16).to(BF16).unbind()
    return Workload(attend(lambda p: p.to(BF16).float()), inputs, attend(lambda p: p))


def steep_function(fault):
    x = (rand(24) * 16 - 8).to(BF16)
    return Workload(lambda x: x.sinh() * (0.95 if fault else 1), (x,), torch.sinh)


def ties(fault):
    def rounded(up):
        return lambda x: ((x * 8 + 0.5).floor() if up else (x * 8).round()).to(torch.int8)

    return Workload(rounded(fault), (randn(4096).to(BF16),), rounded(False))


def noise(fault):
    def noisy(size):
        return lambda x: x + size * torch.randn_like(x)

    return Workload(noisy(2 if fault else 1), (randn(4096),), noisy(1))


def ragged(fault):
    def gathered(new, count):
        def run(x):
            out, indices = new(x.shape, dtype=x.dtype), new([16], dtype=torch.int64)
            out[:count], indices[:10] = x[:count] * 2, x[:10].argmax(1)
            return out, indices

        return run

    return Workload(
        gathered(torch.ones, 9 if fault else 10), (randn(16, 8),), gathered(torch.empty, 10)
    )


def marked_inputs(fault):
    class Masked(Function):
        @staticmethod
        def forward(context, x, scale):
            context.scale = scale
            return x * scale

        backward = staticmethod(lambda context, g: (g * context.scale, None))

    return Workload(Masked.apply, (randn(64, requires_grad=not fault), randn(64)), torch.mul)


def block_scaled(fault):
    sizes = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6])

    def dequantise(order):
        def run(packed, scales):
            codes = packed.view(torch.uint8).long()
            codes = torch.stack([codes % 16, codes // 16][::order], -1).flatten(-2)
            return sizes[codes % 8] * (1 - codes // 8 * 2) * scales.float()

        return run

    packed = torch.randint(256, (8, 16), dtype=torch.uint8).view(torch.float4_e2m1fn_x2)
    scales = torch.randint(120, 130, (8, 1), dtype=torch.uint8).view(torch.float8_e8m0fnu)
    return Workload(dequantise(-1 if fault else 1), (packed, scales), dequantise(1))


def half_complex(fault):
    def run(z):
        wide = z.to(torch.complex64)
        return (wide * (wide.conj() if fault else wide)).to(torch.complex32)

    return Workload(run, (randn(64, dtype=torch.cfloat).to(torch.complex32),), lambda z: z * z)


def padded_minimum(_):
    def run(x):
        return x.as_strided((len(x), 24), x.stride()).nan_to_num(9).amin(1)

    return Workload(run, (F.pad(-rand(16, 20), (0, 4))[:, :20],), lambda x: x.amin(1))


def small_step(direction):
    """The step is about as large as the rounding of the weights."""

    def step(direction):
        def run(weight, gradient):
            weight.copy_(weight.to(gradient) - direction * 1e-3 * gradient.sign())

        return run

    return Workload(
        step(direction), ((randn(2048) / 8).to(BF16), randn(2048)), step(1), in_place=True
    )


def flash_attention(_):
    """Its backward rounds a term that cancels in the first rows."""

    def plain(q, k, v):
        future = torch.ones(32, 32, dtype=torch.bool).triu(1)
        return (q @ k.mT / 8).masked_fill(future, -torch.inf).softmax(-1) @ v

    def fused(q, k, v):
        return F.scaled_dot_product_attention(q, k, v, is_causal=True)

    return Workload(fused, randn(3, 1, 32, 32, 64).to(BF16).unbind(), plain)


class Attender(torch.nn.Module):
    """Its only input is integers, and the gradient of its keys' bias is zero."""

    def __init__(self, is_fused):
        super().__init__()
        self.is_fused, self.table = is_fused, torch.nn.Embedding(32, 16)
        self.layers = torch.nn.ModuleList(torch.nn.Linear(16, 16) for _ in "qkv")

    def forward(self, tokens):
        q, k, v = (layer(self.table(tokens) / 8)[None, None] for layer in self.layers)
        if self.is_fused:
            return F.scaled_dot_product_attention(q, k, v)
        return (q @ k.mT / 4).softmax(-1) @ v


def model_of_tokens(dtype):
    fused, plain = (Attender(is_fused).to(dtype) for is_fused in (True, False))
    fused.load_state_dict(plain.state_dict())
    return Workload(fused, (torch.randint(32, (12,)),), plain)


class DelayedScale(torch.nn.Module):
    def __init__(self, updates=True):
        super().__init__()
        self.updates, self.top = updates, torch.nn.Parameter(rand(()) + 2, requires_grad=False)

    def forward(self, x):
        scaled = x / self.top
        if self.updates:
            self.top.copy_(x.abs().max())
        return scaled


def delayed_scale(fault):
    return Workload(DelayedScale(not fault), (randn(64),), DelayedScale())


def without_running_statistics(_):
    def run(x):
        return F.batch_norm(x, None, None, training=True)

    return Workload(run, (randn(16, 8),), torch.nn.BatchNorm1d(8, affine=False))


def scripted(_):
    reference = torch.nn.Sequential(torch.nn.BatchNorm1d(8))
    return Workload(torch.jit.script(copy.deepcopy(reference)), (randn(16, 8),), reference)


def one_slope(_):
    module = torch.nn.PReLU(8)
    return Workload(lambda x: F.prelu(x, module.weight[:1]), (randn(16, 8),), module)


def dropped_samples(_):
    def run(x):
        return x * (rand(2, 1) > 0.05)

    return Workload(lambda x: run(x), (randn(2, 64),), run)


def keeps_a_total(_):
    total = torch.zeros(64)
    return Workload(lambda x: total.add_(x), (randn(64),), torch.clone)
