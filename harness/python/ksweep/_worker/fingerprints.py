"""What tells two inputs, or two builds of the worker and PyTorch, apart."""

from __future__ import annotations

import ctypes
import functools
import hashlib
import os
import platform
import site
import sys
import zlib
from collections.abc import Iterable
from pathlib import Path

import torch

from ksweep._worker import timer
from ksweep._worker.parking import unmap
from ksweep._worker.pieces import indices
from ksweep._worker.protocol import PACKAGE, Message
from ksweep._worker.tensors import Tensor, is_plain


def digest(contents: Iterable[bytes]) -> str:
    return hashlib.sha256(b"\0".join(contents)).hexdigest()[:16]


def checksum(tensor: Tensor, start: int = 0) -> int:
    if tensor.layout != torch.strided:
        whole = tensor.detach().to_sparse().coalesce()
        return checksum(whole.values(), checksum(whole.indices(), start))
    if not is_plain(tensor) or tensor.is_meta or tensor.numel() == 0:
        return start  # It may have no memory of its own.
    plain = tensor.detach()
    for index in indices(plain.shape, plain.device):
        packed = plain[index].cpu().resolve_conj().contiguous()
        start = zlib.crc32((ctypes.c_char * packed.nbytes).from_address(packed.data_ptr()), start)
        unmap(packed)
    return start


def describe_inputs(tensors: list[Tensor]) -> Message:
    layouts, values = [], 0
    for tensor in (tensor for tensor in tensors if not tensor.is_nested):
        layouts.append((*tensor.shape, tensor.layout == torch.strided and tensor.stride()))
        values = checksum(tensor, values)
    return {"layout": f"{zlib.crc32(repr(layouts).encode()):08x}", "values": f"{values:08x}"}


@functools.cache
def describe_worker() -> Message:
    path = Path(torch.__file__).resolve().parent
    facts = {
        "worker": f"Python {platform.python_version()}",
        "worker_hash": digest(map(Path.read_bytes, [*sorted(PACKAGE.rglob("*.py")), timer.PATH])),
        "python": sys.executable,
        "cpu_capability": torch.backends.cpu.get_cpu_capability(),
        "torch": str(torch.__version__),
        "torch_path": str(path),
        # A patched build keeps its version.
        "torch_bytes": str(sum(file.stat().st_size for file in path.glob("lib/libtorch_*.so"))),
    }
    # An editable install lies outside the prefix too, but the environment itself names it.
    outsiders = dict.fromkeys(os.environ.get("PYTHONPATH", "").split(os.pathsep), "PYTHONPATH")
    outsiders[site.getusersitepackages()] = "the user's site-packages"
    imported_from = Path(torch.__file__).parents[1].resolve()
    for directory, source in outsiders.items():
        named = bool(directory) and Path(directory).resolve() == imported_from
        if named and Path(sys.prefix).resolve() not in imported_from.parents:
            facts["torch_leak"] = source
    return facts
