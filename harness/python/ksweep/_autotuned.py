"""Gives `@triton.autotune` kernels the configurations that `ksweep tune` found.

An exported file ends with those winners. Call its `apply()` once, before or after the kernels are
imported. It needs nothing of ksweep's.
"""

from __future__ import annotations

import ast
import copy
import hashlib
import inspect
import math
import textwrap
import weakref
from collections.abc import Callable, Iterable
from typing import Any

Values = dict[str, Any]


def _plain(value: Any) -> Any:
    value = value.value if type(value).__name__ == "constexpr" else value
    if type(value) in (bool, str) or (
        type(value) in (int, float) and abs(value) < math.ldexp(1, 63)
    ):
        return value
    text = type(value).__name__ if hasattr(value, "shape") else str(value)
    return getattr(value, "__name__", text).removeprefix("torch.")


def _innermost(kernel: Any) -> Any:
    """The `triton.jit` function inside any other decorators."""
    return kernel if inspect.isfunction(kernel.fn) else _innermost(kernel.fn)


def _named_by(node: ast.AST, scope: Values) -> Any:
    if isinstance(node, ast.Attribute):
        module = _named_by(node.value, scope)
        return vars(module).get(node.attr) if inspect.ismodule(module) else None
    return scope.get(node.id) if isinstance(node, ast.Name) else None


def _hashed(texts: Iterable[str]) -> str:
    return hashlib.sha256("\n".join(texts).encode()).hexdigest()[:12]


def _digest_of_code(kernel: Any) -> str:
    """Of its code, the functions that it calls and its global constants, without any comments."""
    functions, texts = [_innermost(kernel)], []
    for own in functions:
        source = getattr(own, "src", None) or inspect.getsource(own.fn)
        tree: Any = ast.parse(textwrap.dedent(source)).body[0]
        tree.decorator_list = []
        texts.append(ast.unparse(tree))
        cells = (cell.cell_contents for cell in own.fn.__closure__ or ())
        scope = own.fn.__globals__ | dict(zip(own.fn.__code__.co_freevars, cells))
        scope |= dict.fromkeys(own.fn.__code__.co_varnames)
        for value in (_named_by(node, scope) for node in ast.walk(tree)):
            if type(value).__name__ == "constexpr":
                texts.append(repr(_plain(value)))
            elif type(value).__module__.startswith("triton.runtime.") and hasattr(value, "fn"):
                callee = _innermost(value)
                is_known = any(callee is other for other in functions)
                functions += (
                    [] if is_known or callee.fn.__module__.startswith("triton.") else [callee]
                )
    return _hashed(texts)


def digest_of(tuner: Any) -> str:
    """Two decorators around one function are two kernels."""
    return f"{_digest_of_code(tuner)}-{_hashed(str(values_of(one)) for one in tuner.configs)}"


def _entry_for(tuner: Any, kernels: Values) -> Any:
    """A kernel keeps its winners when its list of configurations is edited."""
    digest = digest_of(tuner)
    alike = [known for own, known in kernels.items() if own.split("-")[0] == digest.split("-")[0]]
    return kernels.get(digest, alike[0] if len(alike) == 1 else None)


def arguments_of(tuner: Any, args: tuple[Any, ...], kwargs: Values) -> Values:
    return dict(zip(tuner.arg_names, args)) | kwargs


def quick_key(tuner: Any, arguments: Values) -> tuple[Any, ...]:
    dtypes = (getattr(arguments.get(name), "dtype", None) for name in tuner.arg_names)
    return (*map(arguments.get, tuner.keys), *dtypes)


def key_of(tuner: Any, arguments: Values) -> Values:
    """What Triton has one configuration for, in values that are the same in any process."""
    own = {name: arguments[name] for name in tuner.arg_names if name in arguments}
    dtypes = " ".join(_plain(one.dtype) for one in own.values() if hasattr(one, "dtype"))
    return {name: _plain(own[name]) for name in tuner.keys if name in own} | {"dtypes": dtypes}


def sizes_in(tuner: Any, key: Values) -> list[str]:
    """Its whole numbers, but for those that are compiled into the kernel."""
    hints = _innermost(tuner).fn.__annotations__
    return [n for n in key if type(key[n]) is int and "constexpr" not in str(hints.get(n))]


def device_of(tuner: Any, arguments: Values) -> str:
    import torch

    tensors = [one for one in arguments.values() if isinstance(one, torch.Tensor)]
    is_on_cpu = bool(tensors) and all(tensor.is_cpu for tensor in tensors)
    name = "cpu" if is_on_cpu else str(torch.cuda.get_device_name())
    return name + ", interpreted" * is_interpreted(tuner)


def is_interpreted(tuner: Any) -> bool:
    return type(_innermost(tuner)).__name__ == "InterpretedFunction"


def values_of(config: Any) -> Values:
    return {name: _plain(value) for name, value in config.all_kwargs().items()}


def offered_by(tuner: Any, args: tuple[Any, ...], kwargs: Values) -> list[Any]:
    """The configurations that the decorator's `prune_configs_by` leaves for a launch."""
    own = copy.copy(tuner)
    own.nargs = dict(zip(tuner.arg_names, args))
    return list(own.prune_configs(kwargs))


def limited_to(tuner: Any, configs: list[Any]) -> Any:
    """With only one configuration, Triton launches that and does not search."""
    own = copy.copy(tuner)
    own.configs, own.early_config_prune, own.perf_model = configs, None, None
    return own


def _is_like(key: Values, tuned: Values, sizes: list[str]) -> bool:
    return key.keys() == tuned.keys() and all(
        type(tuned[name]) is int if name in sizes else key[name] == tuned[name] for name in key
    )


def _routes_for(
    tuner: Any,
    args: tuple[Any, ...],
    kwargs: Values,
    kernels: Values,
    choose: Callable[..., Values],
) -> list[Any]:
    """Autotuners for a launch. Any second one is for when the first runs out of resources."""
    arguments, known = arguments_of(tuner, args, kwargs), _entry_for(tuner, kernels)
    if known is None or known["device"] != device_of(tuner, arguments):
        return [None]
    key, offered = key_of(tuner, arguments), offered_by(tuner, args, kwargs)
    sound = [config for config in offered if values_of(config) not in known["faulty"]]
    search = limited_to(tuner, sound or offered)
    if not any(_is_like(key, tuned, sizes_in(tuner, key)) for tuned in known["keys"]):
        return [search]
    winner = choose(**key | {"triton_kernel": known["name"]})
    for config in offered if key in known["keys"] else sound:
        if values_of(config) == winner:
            tuner.pre_hook(arguments | config.all_kwargs(), reset_only=True)  # As after a search.
            return [limited_to(tuner, [config]), search]
    return [search]


def take_winners(kernels: Values, choose: Callable[..., Values]) -> None:
    from triton.runtime.autotuner import Autotuner
    from triton.runtime.errors import OutOfResources

    run, names = Autotuner.run, {known["name"].rstrip("_") for known in kernels.values()}
    routes: Any = weakref.WeakKeyDictionary()

    def launch(tuner: Any, *args: Any, **kwargs: Any) -> Any:
        if len(tuner.configs) < 2 or tuner.base_fn.__name__.rstrip("_") not in names:
            return run(tuner, *args, **kwargs)
        known, key = (
            routes.setdefault(tuner, {}),
            quick_key(tuner, arguments_of(tuner, args, kwargs)),
        )
        if key not in known:
            known[key] = _routes_for(tuner, args, kwargs, kernels, choose)
        own = known[key][0] or tuner
        try:
            result = run(own, *args, **kwargs)
        except OutOfResources:
            if len(known[key]) == 1:
                raise
            del known[key][0]
            return launch(tuner, *args, **kwargs)
        tuner.best_config = own.best_config
        return result

    Autotuner.run = launch
