"""A Python scenario whose work uses a GPU in ways that are hard to time."""

import ctypes
import functools

import ksweep
import torch
from torch.cuda import current_stream

side = functools.cache(torch.cuda.Stream)


def spin(stream):
    with torch.cuda.stream(stream):
        torch.cuda._sleep(400_000)


def allocate(mebibytes):
    torch.empty(mebibytes << 20, dtype=torch.uint8, device="cuda")


def launch_in_vain():
    """As an extension would that does not look at the result."""
    runtime = ctypes.CDLL(None)
    if not hasattr(runtime, "cudaSetDevice"):
        runtime = ctypes.CDLL(f"libcudart.so.{torch.version.cuda.partition('.')[0]}")
    runtime.cudaSetDevice(1000)


def find_no_engine():
    raise RuntimeError("GET was unable to find an engine")


def lack_workspace():
    try:
        allocate(1 << 22)
    except torch.OutOfMemoryError:
        find_no_engine()


def join():
    spin(side())
    current_stream().wait_stream(side())


MODES = {
    "current": lambda: spin(current_stream()),
    "stream_0": lambda: spin(torch.cuda.default_stream()),
    "unjoined": lambda: spin(side()),
    "joined": join,
    "forked": lambda: (side().wait_stream(current_stream()), join()),
    "waits": lambda: (spin(current_stream()), current_stream().synchronize()),
    "192_mib": lambda: allocate(192),
    "large_reset": lambda: None,
    "refused_launch": launch_in_vain,
    "no_engine": find_no_engine,
    "no_workspace": lack_workspace,
}


@ksweep.scenario
def gpu_work(device, mode):
    def run(x):
        doubled = x * 2
        MODES[mode]()
        return doubled

    def reference(x):
        assert side().query(), "the check began before the work had ended"
        return x + x

    reset = (lambda: allocate(192)) if mode == "large_reset" else None
    return ksweep.Workload(run, (torch.randn(64, device=device),), reference, reset=reset)
