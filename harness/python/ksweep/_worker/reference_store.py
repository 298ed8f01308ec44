"""The file in which the workers of a tuning share what their references have given."""

from __future__ import annotations

import contextlib
import fcntl
import hashlib
import io
import mmap
import os
import pickle
import struct
import types
from collections import deque
from collections.abc import Iterator
from typing import Any

import torch
from torch.utils.weak import WeakIdKeyDictionary

from ksweep._worker import parking
from ksweep._worker.buffers import State
from ksweep._worker.fingerprints import checksum
from ksweep._worker.modules import MOST_OBJECTS, referents
from ksweep._worker.pieces import copy_into
from ksweep._worker.shelf import can_park, fetch
from ksweep._worker.tensors import Tensor

#: An entry starts with its key, its length, and the length of its pickle. Its tensors follow that.
HEADER = struct.Struct("32sqq")
PLAIN_VALUES = (type(None), bool, int, float, complex, str, bytes, torch.dtype)
OPERATORS = (types.BuiltinFunctionType, torch._ops.OpOverload, torch._ops.OpOverloadPacket)


def _aligned(size: int, unit: int = 64) -> int:
    return -(-size // unit) * unit


def _in_mapping(memory: Any, start: int, shape: Any, dtype: Any, device: Any) -> Tensor:
    size = torch.Size(shape).numel() * dtype.itemsize
    own = torch.frombuffer(memory, dtype=torch.uint8, offset=start, count=size)
    home = parking.Home(device, shape, parking.dense_strides(shape))
    return parking.adopt(own, shape, dtype, home, in_file=True)


class _Writer(pickle.Pickler):
    """It leaves the tensors out, and notes where each is to lie. Those of `known` get names."""

    def __init__(self, file: Any, known: State) -> None:
        super().__init__(file, protocol=4)
        self._ids: dict[int, Any] = {id(tensor): name for name, tensor in known.items()}
        self.tensors: list[tuple[int, Tensor]] = []
        self.size = 0

    def persistent_id(self, value: Any) -> Any:
        if isinstance(value, torch.Tensor) and id(value) not in self._ids and can_park(value):
            on_gpu = parking.device_of(value).type != "cpu"
            self._ids[id(value)] = (self.size, tuple(value.shape), value.dtype, on_gpu)
            self.tensors.append((self.size, value))
            self.size += _aligned(value.nbytes)
        return self._ids.get(id(value))


class _Reader(pickle.Unpickler):
    def __init__(self, memory: Any, length: int, known: State) -> None:
        super().__init__(io.BytesIO(memory[HEADER.size : HEADER.size + length]))
        self._memory, self._start = memory, _aligned(HEADER.size + length)
        self._tensors: dict[Any, Tensor] = dict(known)

    def persistent_load(self, name: Any) -> Tensor:
        if name not in self._tensors:
            offset, shape, dtype, on_gpu = name
            device = (
                torch.device("cuda", torch.cuda.current_device()) if on_gpu else torch.device("cpu")
            )
            tensor = _in_mapping(self._memory, self._start + offset, shape, dtype, device)
            self._tensors[name] = (
                fetch(tensor) if tensor.nbytes < parking.LEAST_PARKED_BYTES else tensor
            )
        return self._tensors[name]


class ReferenceStore:
    """Entries are only ever added. One counts once its header is written, which is done last."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._checksums = WeakIdKeyDictionary()

    def _facts(self, roots: Any) -> Iterator[object]:
        """All the values that some objects hold, as far as Python can see them."""
        seen: dict[int, Any] = {}
        pending = deque([roots])
        while pending and len(seen) < MOST_OBJECTS:
            kind = type(value := pending.popleft())
            if issubclass(kind, torch.Tensor):
                if value not in self._checksums:
                    self._checksums[value] = checksum(value)
                yield value.is_nested or value.shape, value.dtype, self._checksums[value]
            elif kind in PLAIN_VALUES:
                yield value
            elif kind in (set, frozenset):  # Their order differs from process to process.
                yield sorted(repr(item) for item in value if type(item) in PLAIN_VALUES)
            elif issubclass(kind, OPERATORS):
                yield getattr(value, "__name__", "")
            elif id(value) not in seen:
                seen[id(value)] = value
                code = value.__code__ if kind is types.FunctionType else None
                yield kind.__name__, code and (code.co_name, code.co_firstlineno, code.co_code)
                pending += referents(value)

    def key_of(self, roots: Any) -> bytes:
        return hashlib.sha256(repr(list(self._facts(roots))).encode()).digest()

    @staticmethod
    def _find(file: int, key: bytes) -> tuple[int, int, int]:
        """The entry's start and its two lengths, or else the end of the last entry and zeros."""
        start = 0
        while len(header := os.pread(file, HEADER.size, start)) == HEADER.size:
            own, size, length = HEADER.unpack(header)
            if own == key or size == 0:
                return start, size, length
            start += size
        return start, 0, 0

    def get(self, key: bytes, known: State) -> Any:
        """None if it is not there. `known` has the same names as it had in `put`."""
        # A worker of another environment may have stored a class that this one lacks.
        with contextlib.suppress(Exception), io.FileIO(self._path, "r+") as file:
            start, size, length = self._find(file.fileno(), key)
            if size:
                return _Reader(mmap.mmap(file.fileno(), size, offset=start), length, known).load()
        return None

    def put(self, key: bytes, value: Any, known: State) -> None:
        """Unless it cannot be pickled, another worker is writing, or the disk is filling."""
        with contextlib.suppress(Exception), io.FileIO(self._path, "r+") as file:
            (writer := _Writer(text := io.BytesIO(), known)).dump(value)
            first = _aligned(HEADER.size + text.tell())
            size = _aligned(first + writer.size, mmap.ALLOCATIONGRANULARITY)
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            try:
                start, stored, _ = self._find(file.fileno(), key)
                disk = os.fstatvfs(file.fileno())
                if stored or start + size > disk.f_bavail * disk.f_frsize // 2:
                    return
                file.truncate(start)  # A worker may have died as it wrote.
                os.posix_fallocate(file.fileno(), start, size)
                memory = mmap.mmap(file.fileno(), size, offset=start)
                memory[HEADER.size : HEADER.size + text.tell()] = text.getvalue()
                for offset, t in writer.tensors:
                    copy_into(_in_mapping(memory, first + offset, t.shape, t.dtype, t.device), t)
                memory[: HEADER.size] = HEADER.pack(key, size, text.tell())
            finally:
                fcntl.flock(
                    file, fcntl.LOCK_UN
                )  # A mapping would hold the lock for as long as it lives.
