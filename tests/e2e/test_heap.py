"""On the CPU, the page faults that a call pays for do not depend on the process's history."""

import pytest
from product import ROOT

# It calls malloc itself, since where PyTorch's aligned blocks end up is partly chance.
BLOCKS = """
import ctypes, resource
import ksweep

libc = ctypes.CDLL(None)
libc.malloc.restype = ctypes.c_size_t
libc.free.argtypes = [ctypes.c_size_t]

@ksweep.scenario
def blocks(mib, pinned=False):
    pins, count = [], 96 // mib

    def run():
        before = resource.getrusage(resource.RUSAGE_THREAD).ru_minflt
        blocks = [libc.malloc(mib << 20) for _ in range(count)]
        if pinned and not pins:  # The others then leave a hole.
            pins.append(libc.malloc(mib << 20))
        for block in blocks:
            ctypes.memset(block, 1, mib << 20)
            libc.free(block)
        with open(f"faults_{mib}", "a") as log:
            print(resource.getrusage(resource.RUSAGE_THREAD).ru_minflt - before, file=log)

    return ksweep.Workload(run)
"""
FEW_FAULTS = 24  # Even in huge pages, 90 MiB take almost twice as many.


def least_faults(ksweep, mib):
    return min(map(int, (ksweep.directory / f"faults_{mib}").read_text().split()))


def test_no_sample_is_taken_while_the_allocator_grows(ksweep):
    ksweep.run(ROOT / "tests/support/growing.py", "--samples", "1", growing_calls=8)
    assert (ksweep.directory / "calls").read_text().startswith("g" * 8 + "s")


def test_timed_calls_reuse_the_memory_that_they_free(ksweep):
    ksweep.run(ksweep.write("blocks.py", BLOCKS), "--samples", "3", mib=16)
    assert least_faults(ksweep, 16) < FEW_FAULTS


@pytest.mark.parametrize(
    "setting", ["MALLOC_TRIM_THRESHOLD_=99999", "GLIBC_TUNABLES=glibc.malloc.trim_threshold=99999"]
)
def test_the_users_own_thresholds_stand(ksweep, setting):
    name, _, value = setting.partition("=")
    ksweep.env[name] = value
    ksweep.run(ksweep.write("blocks.py", BLOCKS), "--samples", "3", mib=16)
    assert least_faults(ksweep, 16) > FEW_FAULTS


def test_a_large_block_does_not_reuse_an_earlier_cases_memory(ksweep):
    ksweep.run(ksweep.write("blocks.py", BLOCKS), "--samples", "3", mib="16,90", pinned="true")
    assert least_faults(ksweep, 90) > FEW_FAULTS
