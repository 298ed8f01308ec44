"""What a case can change in PyTorch and in Python, and how it is put back."""

from __future__ import annotations

import contextlib
import ctypes
import gc
import os
import re
import signal
import sys
import threading
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import torch

from ksweep._home import is_users, split_installed
from ksweep._worker.variables import Variables

#: Setters that are no switches, whose getters are deprecated, or that `Switches` has in hand.
LEFT_OUT = re.compile(r"nvfuser|autocast_(cpu|gpu|ipu|xla)|thread_name|num_threads|emit_hooks")
#: Those that the compiler and its progress bars keep, idle.
LIBRARY_THREADS = ("torch", "tqdm", "concurrent.futures")
#: PyTorch, and what it imports at its first use. A name that is missing here only costs time.
TORCHS_PACKAGES = re.compile(
    r"(torch|torchgen|functorch|triton|numpy|sympy|mpmath|gmpy2|networkx|jinja2|markupsafe|filelock"
    r"|fsspec|tqdm|packaging|setuptools|pkg_resources|_distutils_hack)/"
)
_libm = ctypes.CDLL("libm.so.6")


class Switch(NamedTuple):
    get: Callable[[], Any]
    set: Callable[..., Any] | None = None


def _read(switch: Switch) -> Any:
    try:
        return switch.get()
    except RuntimeError as error:  # As the older interface to TF32 does after the newer was used.
        return type(error)


def _getter_of(setter: str) -> Any:
    head, _, name = setter.partition("set_")
    names = [head + verb + name for verb in ("get_", "is_", "")] + ["get_" + name, "is_" + name]
    names += [head + name + "_enabled", f"_get_{name.removeprefix('sdp_use_')}_sdp_enabled"]
    getters: list[Any] = [getattr(torch._C, name, None) for name in names]
    for getter in getters:
        with contextlib.suppress(Exception):  # It is absent, or takes arguments.
            getter()
            return getter
    return None


def find_setters() -> dict[str, Any]:
    """Each of PyTorch's, with the getter whose name goes with it, if there is one."""
    names = (n for n in dir(torch._C) if re.search("(^|_)set_", n) and not LEFT_OUT.search(n))
    return {name: _getter_of(name) for name in names if callable(getattr(torch._C, name))}


def _compiler_settings() -> list[str]:
    """Those that are off their defaults, to which compiling itself assigns some."""
    found = []
    for part in ("_dynamo", "_inductor", "_functorch"):
        module: Any = sys.modules.get(f"torch.{part}.config")
        for line in module.codegen_config().splitlines() if module else ():
            name, _, value = line.removeprefix(f"torch.{part}.config.").partition(" = ")
            if value != repr(getattr(module._config.get(name), "default", ...)):
                found.append(line)
    return found


def _global_hooks() -> list[object]:
    """Those of every module, of every optimizer, and of saved tensors."""
    homes = (sys.modules.get(n) for n in ("torch.nn.modules.module", "torch.optim.optimizer"))
    members = [item for home in homes if home for item in vars(home).items()]
    hooks = [k for n, held in members if re.fullmatch("_global_.*hooks", n) for k in held]
    saving = getattr(torch._C._autograd, "_top_saved_tensors_default_hooks", None)
    return [*hooks, saving and saving(True)]


def _own_threads() -> set[threading.Thread]:
    def origin(thread: threading.Thread) -> str:
        return str(getattr(getattr(thread, "_target", None) or thread, "__module__", ""))

    return {t for t in threading.enumerate() if not origin(t).startswith(LIBRARY_THREADS)}


def _patches() -> Callable[[], list[str]]:
    """A function that names what has been replaced since now, but for the compiler's wrappers."""
    layers = [kind for kind in vars(torch.nn).values() if isinstance(kind, type)]
    homes = [torch, torch.nn, torch.nn.functional, torch.linalg, torch.special, torch.fft]
    first = [
        (vars(home), {name: value for name, value in vars(home).items() if callable(value)})
        for home in (*homes, torch.Tensor, *layers)
    ]
    inherited = [name for name in dir(torch.Tensor) if name not in vars(torch.Tensor)]
    private = os.path.join(os.path.dirname(torch.__file__), "_")

    def is_own(value: object) -> bool:
        return getattr(getattr(value, "__code__", None), "co_filename", "").startswith(private)

    def replaced() -> list[str]:
        names = list(vars(torch.Tensor).keys() & inherited)
        for now, before in first:
            if not before.items() <= now.items():
                names += [
                    n for n, f in before.items() if now.get(n) is not f and not is_own(now.get(n))
                ]
        return names

    return replaced


def _switches() -> list[Switch]:
    c = torch._C
    found = [Switch(get, getattr(c, name)) for name, get in find_setters().items() if get]
    for device in ("cpu", "cuda"):
        for get, put in (
            (c.is_autocast_enabled, c.set_autocast_enabled),
            (c.get_autocast_dtype, c.set_autocast_dtype),
        ):
            found.append(Switch(partial(get, device), partial(put, device)))
    return [
        *found,
        Switch(lambda: sys.float_info.min / 2 == 0, torch.set_flush_denormal),
        Switch(_libm.fegetround, _libm.fesetround),
        Switch(
            lambda: [
                getattr(mode, "device", mode)
                for mode in torch.overrides._get_current_function_mode_stack()
            ],
            lambda devices: torch.set_default_device(*devices or [None]),
        ),
        Switch(c._len_torch_dispatch_stack),
        Switch(
            lambda: repr((c._dispatch_tls_local_include_set(), c._dispatch_tls_local_exclude_set()))
        ),
        Switch(torch.autograd._profiler_enabled),
        Switch(torch.is_anomaly_check_nan_enabled),
        Switch(torch.is_deterministic_algorithms_warn_only_enabled),
        Switch(_compiler_settings),
        Switch(_global_hooks),
        Switch(_patches()),
        Switch(os.getcwd, os.chdir),
        Switch(sys.gettrace, sys.settrace),
        Switch(sys.getprofile, sys.setprofile),
        Switch(sys.getswitchinterval, sys.setswitchinterval),
        Switch(gc.get_threshold, gc.set_threshold),
        Switch(lambda: signal.getitimer(signal.ITIMER_REAL)[0] > 0),
        Switch(lambda: [(s, s.closed) for s in (sys.stdin, sys.stdout, sys.stderr)]),
        Switch(_own_threads),
    ]


def may_set_state(module: str, path: str) -> bool:
    """Whether importing it may have done so. What the compilers generate does not."""
    site, relative = split_installed(path)
    if site:
        return not TORCHS_PACKAGES.match(relative)
    return is_users(path) and path.endswith(".py") and not module.startswith(("torch.", "_remote_"))


class GlobalState:
    def __init__(self, more: list[Switch]) -> None:
        self._first = [(switch, _read(switch)) for switch in _switches() + more]
        self._variables = Variables()

    def _changed(self) -> list[tuple[Switch, Any]]:
        changed = []
        for switch, first in self._first:
            with contextlib.suppress(Exception):
                if _read(switch) == first:
                    continue
            changed.append((switch, first))
        return changed

    def put_back(self, imported: bool) -> bool:
        """Whether all is as it was. What an import set must not be undone: it is not run again."""
        changed = self._changed()
        for switch, first in changed:
            if switch.set is not None and not imported:
                with contextlib.suppress(Exception):
                    switch.set(*first if isinstance(first, tuple) else [first])
        return self._variables.put_back(imported) and (not changed or not self._changed())
