"""Kernels with `@triton.autotune`. Triton's interpreter runs their faults as plain Python."""

import ctypes
import time

import torch
import triton
import triton.language as tl


def misbehave(mode):
    if mode == "crashes":
        ctypes.string_at(0)
    if mode == "lacks resources":
        raise triton.OutOfResources(2, 1, "shared memory")
    time.sleep({"hangs": 600, "slow": 0.03, "right": 0.01}.get(mode, 0))


def configs(*modes):
    return [triton.Config({"MODE": mode}, num_warps=2**i) for i, mode in enumerate(modes)]


def doubler(*modes, **options):
    """A kernel, and a function that launches it."""

    @triton.autotune(configs(*modes), key=["n"], **options)
    @triton.heuristics({"BLOCK": lambda arguments: triton.next_power_of_2(arguments["n"])})
    @triton.jit
    def double(x, y, n, MODE: tl.constexpr, BLOCK: tl.constexpr):
        misbehave(MODE)
        i = tl.arange(0, BLOCK)
        mask = i < (n - 1 if MODE == "unwritten" else n)
        tl.store(y + i, tl.load(x + i, mask) * (2.1 if MODE == "wrong" else 2), mask)

    def launch(x, y=None):
        y = torch.empty_like(x) if y is None else y
        double[(1,)](x, y, len(x))
        return y

    return double, launch


@triton.autotune(configs("slow", "right", "wrong"), key=[], reset_to_zero=["total"])
@triton.jit
def add_up(x, total, MODE: tl.constexpr):
    misbehave(MODE)
    tl.atomic_add(total, tl.sum(tl.load(x + tl.arange(0, 8))) + (MODE == "wrong"))


@triton.autotune(configs("slow", "right"), key=[], restore_value=["count"])
@triton.jit
def count_once(count, MODE: tl.constexpr):
    misbehave(MODE)
    assert tl.load(count) < 3
    tl.store(count, tl.load(count) + 1)
