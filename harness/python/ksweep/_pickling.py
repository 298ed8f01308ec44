"""What cloudpickle needs to be told about PyTorch, Triton and notebooks."""

from __future__ import annotations

import copyreg
import functools
import hashlib
import importlib
import inspect
import linecache
import marshal
import operator
import sys
import types
from typing import Any

import cloudpickle

from ksweep._home import is_users

JIT_OPTIONS = ("do_not_specialize", "do_not_specialize_on_alignment", "debug", "noinline")
#: What Triton's autotuner learns as it is called.
TUNED = ("best_config", "bench_time", "configs_timings", "nargs", "do_bench", "restore_copies")
MODULE_KEYS = {"__package__", "__name__", "__path__", "__file__"}


def _imported(module: str, name: str) -> Any:
    return operator.attrgetter(name)(importlib.import_module(module))


def _decorated(decorator: Any, function: Any, options: dict[str, Any]) -> Any:
    return decorator(function, **options)


def _cached(function: Any, options: dict[str, Any]) -> Any:
    return functools.lru_cache(**options)(function)


def _reduce_triton(value: Any, kind: str) -> Any:
    """A kernel holds locks and compiled code, and is made again from its Python function."""
    if kind in ("JITFunction", "InterpretedFunction"):
        if not is_users(value.fn.__code__.co_filename):
            return _imported, (value.fn.__module__, value.fn.__name__)
        known = getattr(value, "kwargs", vars(value))
        options = {name: known[name] for name in JIT_OPTIONS if name in known}
        return _decorated, (sys.modules["triton"].jit, value.fn, options)
    if kind == "Autotuner":
        state = {name: item for name, item in vars(value).items() if name not in TUNED}
        return copyreg.__newobj__, (type(value),), state | {"cache": {}}  # type: ignore[attr-defined]
    return None


def _reduce_torch(value: Any, kind: str) -> Any:
    if kind == "_OpNamespace":
        return _imported, ("torch", f"ops.{value.name}")
    if kind in ("OpOverload", "OpOverloadPacket"):
        return _imported, ("torch", f"ops.{value}")
    return None


def _reduce(value: Any) -> Any:
    kind = type(value)
    library = {"triton": _reduce_triton, "torch": _reduce_torch}.get(
        str(kind.__module__).partition(".")[0]
    )
    if library and (reduced := library(value, kind.__name__)):
        return reduced
    if kind is types.CodeType:  # cloudpickle would drop its file's name.
        return marshal.loads, (marshal.dumps(value),)
    if kind is types.FunctionType and "/_dynamo/" in value.__code__.co_filename:
        # It is what torch.compile returned, and its context has the options.
        inner = inspect.getclosurevars(value).nonlocals
        if "self" in inner and "_torchdynamo_orig_callable" in vars(value):
            return _decorated, (inner["self"], value._torchdynamo_orig_callable, {})
    if kind is functools._lru_cache_wrapper and value.__module__ == "__main__":
        return _cached, (value.__wrapped__, value.cache_parameters())
    if isinstance(value, types.ModuleType) and kind is not types.ModuleType:  # torch.backends.cudnn
        for name in (name for name, module in list(sys.modules.items()) if module is value):
            return importlib.import_module, (name,)
    return None


class Pickler(cloudpickle.Pickler):
    def __init__(self, file: Any) -> None:
        super().__init__(file)
        #: The text of cells, which tracebacks and Triton read.
        self.lines: dict[str, list[str]] = {}
        #: Those that it met, or of which it met a function or a class.
        self.modules: set[str] = set()

    def reducer_override(self, value: Any) -> Any:
        if type(value) is types.CodeType:
            self.lines[value.co_filename] = linecache.getlines(value.co_filename)
        self.modules.add(module_of(value))
        return _reduce(value) or super().reducer_override(value)


def module_of(value: Any) -> str:
    if type(value) is types.ModuleType:
        return str(value.__name__)
    return str(value.__module__) if isinstance(value, (type, types.FunctionType)) else ""


def outline(code: types.CodeType) -> list[Any]:
    """What it does, wherever it was written."""
    names = (code.co_names, code.co_varnames, code.co_freevars, code.co_cellvars)
    shape = (code.co_argcount, code.co_kwonlyargcount, code.co_flags)
    constants = [outline(c) if type(c) is types.CodeType else c for c in code.co_consts]
    return [code.co_code + getattr(code, "co_exceptiontable", b""), repr((names, shape)), constants]


class Fingerprinter(Pickler):
    """Its output leaves out what differs between two runs of the same cell, and cannot be read."""

    def persistent_id(self, value: Any) -> Any:
        if type(value) is str:  # Which is otherwise pickled by its identity.
            is_class_id = value in cloudpickle.cloudpickle._DYNAMIC_CLASS_TRACKER_BY_ID
            return b"" if is_class_id else ascii(value).encode()
        if type(value) in (set, frozenset) and all(type(item) is str for item in value):
            return ["set", *sorted(value)]
        if type(value) is dict and "__name__" in value and value.keys() <= MODULE_KEYS:
            return b"globals"
        if type(value) is types.CodeType:
            return outline(value)
        if type(value).__name__ in ("TypedStorage", "UntypedStorage"):  # Or it goes by its address.
            torch, storage = sys.modules["torch"], getattr(value, "_untyped_storage", value).cpu()
            content = torch.empty(0, dtype=torch.uint8, device="cpu").set_(storage).numpy()
            return [str(getattr(value, "dtype", "")), hashlib.sha256(content).digest()]
        return None
