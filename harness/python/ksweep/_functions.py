"""Takes a function from a notebook or a test to a worker, as a script that unpickles it."""

from __future__ import annotations

import contextlib
import hashlib
import io
import linecache
import os
import pickle
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cloudpickle

from ksweep._home import Error, is_users
from ksweep._pickling import Fingerprinter, Pickler
from ksweep._staleness import require_fresh

SCRIPT = """# Written by ksweep.run. The function's fingerprint is {fingerprint}.
from ksweep._functions import restore

globals()[{name!r}] = restore(__file__)
"""


@contextlib.contextmanager
def _by_value(function: Any) -> Iterator[None]:
    """The worker does not import the module that defines it, which may be a test or a script."""
    module = sys.modules.get(getattr(function, "__module__", None) or "")
    registered = cloudpickle.list_registry_pickle_by_value()
    with contextlib.ExitStack() as stack:
        path = getattr(module, "__file__", None) or ""
        if module and path.endswith(".py") and is_users(path) and module.__name__ not in registered:
            cloudpickle.register_pickle_by_value(module)
            stack.callback(cloudpickle.unregister_pickle_by_value, module)
        yield


def _write(path: Path, content: bytes) -> None:
    draft = path.with_name(f".{os.getpid()}.tmp")
    draft.write_bytes(content)
    draft.replace(path)


def save(function: Any, impl: str, folder: Path) -> str:
    """Returns FILE:NAME. The file's text changes whenever the function or what it holds does."""
    own = str(getattr(function, "__name__", ""))
    name = "impl" if impl else own if own.isidentifier() else "function"
    return f"{_save(function, [function], name, impl, folder)}:{name}"


def save_swap(replacements: dict[str, Any], impl: str, folder: Path) -> str:
    """Returns a file for --swap."""
    return str(_save(replacements, list(replacements.values()), "swap", impl, folder))


def _save(value: Any, functions: list[Any], name: str, impl: str, folder: Path) -> Path:
    """A file that gives `name` the value, which is or holds the functions."""
    title = f"{name} {impl}".strip()
    payload, outline = io.BytesIO(), io.BytesIO()
    pickler = Pickler(payload)
    try:
        with contextlib.ExitStack() as stack:
            for function in functions:
                stack.enter_context(_by_value(function))
            pickler.dump(value)
            Fingerprinter(outline).dump(value)
    except Exception as error:
        raise Error(
            f"{title} cannot be sent to a worker, since it uses something that cannot be pickled "
            f"({error}); create that inside the function, or import it from a file"
        ) from error
    require_fresh(pickler.modules, getattr(functions[0], "__module__", None) or "")
    fingerprint = hashlib.sha256(outline.getbuffer()).hexdigest()[:16]
    paths = [os.path.abspath(path) for path in sys.path]
    context = (sys.version_info[:2], list(filter(is_users, paths)), pickler.lines)
    # With a hyphen, so that it hides no module of that name.
    stem = re.sub(r"[^-+.A-Za-z0-9_]", "_", impl) or name
    script = folder.absolute() / fingerprint / f"{stem}-function.py"
    try:
        script.parent.mkdir(parents=True, exist_ok=True)
        _write(script.with_suffix(".pickle"), pickle.dumps(context, 4) + payload.getvalue())
        _write(script, SCRIPT.format(fingerprint=fingerprint, name=name).encode())
    except OSError as error:
        raise Error(
            f"cannot write {script.parent}: {error.strerror}; give another output"
        ) from None
    return script


def restore(script: str) -> Any:
    # Not by `open`, which would count the pickle as data. Equal functions may pickle differently.
    with io.BufferedReader(io.FileIO(Path(script).with_suffix(".pickle"))) as file:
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
