"""Does what makes PyTorch set things once per process, and then reads all that can be read.

As a program it prints that state. As a scenario, each case writes the state to a file.
"""

import contextlib
import json
import os
import sys
from pathlib import Path

import torch
import torch.nn.functional as F

#: ksweep sets these on purpose, or reading them changes something.
NOT_COMPARED = (
    "num_threads",
    "num_interop_threads",
    "thread_name",
    "sequence_nr",
    "autocast_cpu",
    "autocast_gpu",
    "autocast_ipu",
    "autocast_xla",
)


def use_pytorch():
    """The back ends that it chooses for attention and for convolutions."""
    chosen = {}
    for dtype in (torch.bfloat16, torch.float32):
        q = torch.empty(8, 32, 4096, 128, device="cuda", dtype=dtype)
        chosen[f"attention in {dtype}"] = torch._fused_sdp_choice(q, q, q)
    x, weight = torch.ones(1, 8, 8, 8, device="cuda"), torch.ones(8, 8, 3, 3, device="cuda")
    options = (None, [1, 1], [0, 0], [1, 1], False, [0, 0], 1)
    chosen["convolution"] = str(torch._C._select_conv_backend(x, weight, *options))
    F.conv2d(x, weight)
    torch.linalg.solve_triangular(x, x @ x, upper=True)
    if "torch._inductor.async_compile" not in sys.modules:  # Once is slow enough.
        torch.compile(lambda x: x.sin() + 1, mode="reduce-overhead")(x)
    return chosen


def read_switches():
    found = {}
    for name in dir(torch._C):
        words = name.split("_")
        if not ({"get", "is"} & set(words[:3]) or name.endswith("_enabled")) or "set" in words:
            continue
        with contextlib.suppress(Exception):  # It needs arguments, or another kind of device.
            if not any(part in name for part in NOT_COMPARED):
                value = repr(getattr(torch._C, name)())
                found[name] = value if " at 0x" not in value else ""
    for backend in ("cuda", "mkldnn") if hasattr(torch.backends, "fp32_precision") else ():
        for operation in ("all", "matmul", "conv", "rnn"):
            found[f"{backend} {operation}"] = torch._C._get_fp32_precision_getter(
                backend, operation
            )
    return found


def read_state():
    chosen = use_pytorch()
    # This one holds an address.
    variables = {k: v for k, v in os.environ.items() if not k.startswith("_TORCHINDUCTOR")}
    return chosen | read_switches() | variables


def states(turn):
    """The second case changes switches, and the others write the state."""
    if turn == 2:
        torch.set_float32_matmul_precision("medium")
        torch.backends.cudnn.allow_tf32 = False
        torch.backends.cuda.enable_cudnn_sdp(False)
        os.environ["TRITON_PTXAS_PATH"] = "elsewhere"
    elif not Path(f"{turn}.json").exists():
        Path(f"{turn}.json").write_text(json.dumps(read_state() | {"pid": os.getpid()}))
    return int


if __name__ == "__main__":
    Path(sys.argv[1]).write_text(json.dumps(read_state()))
