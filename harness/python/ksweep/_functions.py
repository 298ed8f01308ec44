"""Takes a function from a notebook or a test to a worker, as a script that unpickles it."""

from __future__ import annotations

import contextlib
import hashlib
import importlib
import io
import linecache
import marshal
import os
import pickle
import sys
import types
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cloudpickle

from ksweep._home import STANDARD_LIBRARY, Error, split_installed

SCRIPT = """# Written by ksweep.run. The function's fingerprint is {fingerprint}.
from ksweep._functions import restore

globals()[{name!r}] = restore(__file__)
"""
JIT_OPTIONS = ("do_not_specialize", "do_not_specialize_on_alignment", "debug", "noinline")


def _is_users(path: str) -> bool:
    return not split_installed(path)[0] and not f"{path}/".startswith(STANDARD_LIBRARY)


def _jit(function: Any, options: dict[str, Any]) -> Any:
    return importlib.import_module("triton").jit(function, **options)


def _imported(module: str, name: str) -> Any:
    return getattr(importlib.import_module(module), name)


class _Pickler(cloudpickle.Pickler):
    def __init__(self, file: Any) -> None:
        super().__init__(file)
        #: The text of cells, which tracebacks and Triton read.
        self.lines: dict[str, list[str]] = {}

    def reducer_override(self, value: Any) -> Any:
        kind = type(value)
        if kind is types.CodeType:
            self.lines[value.co_filename] = linecache.getlines(value.co_filename)
            return marshal.loads, (marshal.dumps(value),)  # cloudpickle would drop the file's name.
        # These hold locks and compiled code, and are made again from their Python function.
        if kind.__name__ in ("JITFunction", "InterpretedFunction") and "triton" in kind.__module__:
            if not _is_users(value.fn.__code__.co_filename):
                return _imported, (value.fn.__module__, value.fn.__name__)
            known = getattr(value, "kwargs", vars(value))
            return _jit, (value.fn, {name: known[name] for name in JIT_OPTIONS if name in known})
        return super().reducer_override(value)


class _Fingerprinter(_Pickler):
    """Its output leaves out what differs between two runs of the same cell, and cannot be read."""

    def persistent_id(self, value: Any) -> Any:
        if type(value) is str:  # Which is otherwise pickled by its identity.
            is_class_id = value in cloudpickle.cloudpickle._DYNAMIC_CLASS_TRACKER_BY_ID
            return b"" if is_class_id else ascii(value).encode()
        if type(value) in (set, frozenset) and all(type(item) is str for item in value):
            return ["set", *sorted(value)]
        if type(value) is types.CodeType:
            names = (value.co_names, value.co_varnames, value.co_freevars, value.co_cellvars)
            shape = (value.co_argcount, value.co_kwonlyargcount, value.co_flags)
            handlers = getattr(value, "co_exceptiontable", b"")
            return [value.co_code + handlers, repr((names, shape)), *value.co_consts]
        if type(value).__name__ in ("TypedStorage", "UntypedStorage"):  # Or it goes by its address.
            torch, storage = sys.modules["torch"], getattr(value, "_untyped_storage", value).cpu()
            content = torch.empty(0, dtype=torch.uint8).set_(storage).numpy()
            return [str(getattr(value, "dtype", "")), hashlib.sha256(content).digest()]
        return None


@contextlib.contextmanager
def _by_value(function: Any) -> Iterator[None]:
    """The worker does not import the module that defines it, which may be a test or a script."""
    module = sys.modules.get(getattr(function, "__module__", None) or "")
    registered = cloudpickle.list_registry_pickle_by_value()
    with contextlib.ExitStack() as stack:
        path = getattr(module, "__file__", None) or ""
        if (
            module
            and path.endswith(".py")
            and _is_users(path)
            and module.__name__ not in registered
        ):
            cloudpickle.register_pickle_by_value(module)
            stack.callback(cloudpickle.unregister_pickle_by_value, module)
        yield


def _write(path: Path, content: bytes) -> None:
    draft = path.with_name(f".{os.getpid()}.tmp")
    draft.write_bytes(content)
    draft.replace(path)


def save(function: Any, name: str, folder: Path) -> str:
    """Returns FILE:NAME. The file's text changes whenever the function or what it holds does."""
    own = str(getattr(function, "__name__", ""))
    title = own if own.isidentifier() else "function"
    payload, outline = io.BytesIO(), io.BytesIO()
    pickler = _Pickler(payload)
    try:
        with _by_value(function):
            pickler.dump(function)
            _Fingerprinter(outline).dump(function)
    except Exception as error:
        raise Error(
            f"{title} cannot be sent to a worker, since it uses something that cannot be pickled "
            f"({error}); create that inside the function, or import it from a file"
        ) from error
    fingerprint = hashlib.sha256(outline.getbuffer()).hexdigest()[:16]
    paths = [os.path.abspath(path) for path in sys.path]
    context = (sys.version_info[:2], list(filter(_is_users, paths)), pickler.lines)
    name = name or title
    # With a hyphen, so that it hides no module of that name.
    script = folder.absolute() / fingerprint / f"{name}-function.py"
    try:
        script.parent.mkdir(parents=True, exist_ok=True)
        _write(script.with_suffix(".pickle"), pickle.dumps(context, 4) + payload.getvalue())
        _write(script, SCRIPT.format(fingerprint=fingerprint, name=name).encode())
    except OSError as error:
        raise Error(
            f"cannot write {script.parent}: {error.strerror}; give another output"
        ) from None
    return f"{script}:{name}"


def restore(script: str) -> Any:
    with Path(script).with_suffix(".pickle").open("rb") as file:
        version, paths, lines = pickle.load(file)
        if version != sys.version_info[:2]:
            raise Error(
                f"the function is from Python {version[0]}.{version[1]}, and runs in no other; "
                "put it in a file"
            )
        sys.path[:0] = [path for path in paths if path not in sys.path]
        linecache.cache.update(
            {name: (0, None, text, name) for name, text in lines.items() if text}
        )
        return pickle.load(file)
