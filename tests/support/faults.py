"""A Python scenario whose cases misbehave on request."""

import contextlib
import os
import signal
import sys
import time
from pathlib import Path

import ksweep
import torch


def hang():
    while True:
        time.sleep(60)


def segfault():
    print("last words")
    os.kill(os.getpid(), signal.SIGSEGV)


def throw():
    raise RuntimeError("=bad \udcff\x1b[31m | bytes\nsecond line")


def read_stdin():
    with contextlib.suppress(EOFError):
        input()


def start_daemon():
    if os.fork() == 0:
        os.setsid()
        if os.fork() != 0:
            os._exit(0)
        hang()


def wait_at_gate():
    gate = Path(os.environ["GATE"])
    if not gate.exists():
        start_daemon()
        gate.with_suffix(".reached").write_text(str(os.getpid()))
    while not gate.exists():
        time.sleep(0.001)


def access_illegally():
    storage = torch._C._construct_storage_from_data_pointer(512, torch.device("cuda:0"), 4096)
    torch.empty(0, device="cuda").set_(storage).add_(1)


MISCHIEF = {
    "illegal_access": access_illegally,
    "device_oom": lambda: torch.empty(1 << 42, dtype=torch.uint8, device="cuda"),
    "pass": int,
    "segfault": segfault,
    "hang": hang,
    "throw": throw,
    "exit": lambda: os._exit(0),
    "sys_exit": lambda: sys.exit(3),
    "sigkill": lambda: os.kill(os.getpid(), signal.SIGKILL),
    "tensor_oom": lambda: torch.empty(3 << 30, dtype=torch.uint8),
    "huge_tensor": lambda: torch.empty(1 << 42, dtype=torch.uint8),
    "absurd_shape": lambda: torch.empty(1 << 40, 1 << 40),
    "new_oom": lambda: bytearray(3 << 30),
    "flood": lambda: print("x" * (8 << 20)),
    "stdin": read_stdin,
    "fork": os.fork,
    "daemon": start_daemon,
    "garbage": lambda: os.write(3, b"\x01garbage\n"),
    "half_message": lambda: (os.write(3, b'{"type":'), os._exit(0)),
    "wrong_reply": lambda: os.write(3, b'{"type":"cap","bytes":0}\n'),
    "gate": wait_at_gate,
    "wrong": int,
    "slow_reference": int,
}


@ksweep.scenario(monotone="n")
def faults(device, mode="pass", n=4, figure="sum"):
    pending = [MISCHIEF[mode]]

    def run(x):
        if pending:
            pending.pop()()
        return x * (2.001 if mode == "wrong" else 2)

    figures = {
        "pid": lambda _: os.getpid(),
        "threads": lambda _: torch.get_num_threads(),
        "mkldnn": lambda _: torch.backends.mkldnn.enabled,
        "sum": lambda output: output.double().sum(),
    }
    return ksweep.Workload(
        run=run,
        inputs=(torch.randn(n, device=device),),
        reference=lambda x: hang() if mode == "slow_reference" else x + x,
        error=figures[figure],
    )


@ksweep.scenario
def empty():
    return int
