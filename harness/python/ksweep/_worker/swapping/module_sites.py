"""Replacing the forward of a module, which keeps its place in the model and its weights."""

from __future__ import annotations

import inspect
import types
from collections import OrderedDict
from collections.abc import Callable
from typing import Any

import torch

from ksweep._worker.protocol import Refusal, users_traceback

ARGUMENTS = "_ksweep_arguments"
#: Where Accelerate keeps the forward that it wraps, to move weights and inputs around that.
WRAPPED_FORWARD = "_old_forward"


class _Arguments:
    """Those that a module was built with. A copy of the module has the same ones."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self.args, self.kwargs = args, kwargs

    def __deepcopy__(self, memo: Any) -> _Arguments:
        return self

    def __reduce__(self) -> Any:
        return type(None), ()


def remember_constructor_arguments() -> None:
    """From now on, for every module, so that a replacement can be built with the same ones."""

    def new(kind: Any, /, *args: Any, **kwargs: Any) -> Any:
        module = super(torch.nn.Module, kind).__new__(kind)
        vars(module)[ARGUMENTS] = _Arguments(*args, **kwargs)
        return module

    torch.nn.Module.__new__ = staticmethod(new)


def _weights_of(module: Any) -> dict[str, Any]:
    return {**dict(module.named_parameters(remove_duplicate=False)), **dict(module.named_buffers())}


def _adopt_children(new: Any, original: Any) -> None:
    """A module inside stays the very same one, with its hooks and any replacement of its own."""
    for name, child in new.named_children():
        other = original._modules.get(name)
        if type(other) is type(child):
            setattr(new, name, other)
        elif other is not None:
            _adopt_children(child, other)


def _adopt_weights(new: Any, original: Any) -> None:
    """By name, and then the other parameters in order, if all of their shapes match."""
    _adopt_children(new, original)
    own, given = _weights_of(new), _weights_of(original)
    shared = {
        name: given[name] for name in own if name in given and given[name].shape == own[name].shape
    }
    lacking = [name for name, _ in new.named_parameters() if name not in shared]
    spare = [weight for name, weight in original.named_parameters() if name not in shared]
    if lacking and [own[name].shape for name in lacking] != [weight.shape for weight in spare]:
        raise Refusal(
            f"the replacement {type(original).__name__} has parameters that match none of the "
            f"original's: {', '.join(lacking)}. Give them the original's names, or build them from "
            "the original in __init__(self, original)"
        )
    for path, weight in (shared | dict(zip(lacking, spare))).items():
        owner, _, name = path.rpartition(".")
        setattr(new.get_submodule(owner), name, weight)


def _unreplaced(module: Any) -> Any:
    """The same module, for a replacement to fall back on. It has no hooks, which run outside."""
    same = object.__new__(type(module))
    vars(same).update(
        vars(module), **{name: OrderedDict() for name in vars(module) if name.endswith("_hooks")}
    )
    if WRAPPED_FORWARD in vars(module):
        vars(same)["forward"] = vars(module)[WRAPPED_FORWARD]
    return same


def _built(kind: Any, original: Any) -> Any:
    if list(inspect.signature(kind.__init__).parameters)[1:2] == ["original"]:
        return kind(_unreplaced(original))
    arguments = vars(original).get(ARGUMENTS) or _Arguments()
    device = next((weight.device for weight in _weights_of(original).values()), "cpu")
    try:
        with torch.random.fork_rng(devices=[]), torch.device(device):
            new = kind(*arguments.args, **arguments.kwargs)
    except (TypeError, AttributeError) as error:
        raise Refusal(
            f"the replacement {type(original).__name__} cannot be built with the original's "
            f"arguments ({error}). Take the same arguments; or to get the original module, name "
            f"the parameter original; or leave __init__ out\n{users_traceback(error)}"
        ) from None
    _adopt_weights(new, original)
    return new


def _forward_of(replacement: Any, module: Any) -> Callable[..., Any]:
    kind: Any = replacement
    if not isinstance(replacement, type):
        return types.MethodType(replacement, module)
    if all(kind.__init__ is not vars(base).get("__init__") for base in type(module).__mro__):
        new = _built(kind, module)
        for inner in new.modules():
            inner.training = inner.training if inner in set(module.modules()) else module.training
        forward: Callable[..., Any] = new.forward
        return forward
    # It has the methods of both classes, and the module's own attributes.
    bases = (kind,) if issubclass(kind, type(module)) else (kind, type(module))
    twin: Any = object.__new__(type(kind.__name__, bases, {}))
    object.__setattr__(twin, "__dict__", vars(module))
    return types.MethodType(type(twin).forward, twin)


def replaced_name(module: Any, offered: dict[str, Any]) -> str:
    """That of its class, or of a base class whose forward it inherits, if a replacement has it."""
    for kind in type(module).__mro__:
        if offered.get(kind.__name__, kind) is not kind:
            return str(kind.__name__)
        if "forward" in vars(kind):
            break
    return ""


class ModuleSite:
    def __init__(self, name: str, replacement: Any, module: Any, path: str) -> None:
        self.name, self.path, self.module = name, path, module
        self._replacement = replacement
        self._forward: Callable[..., Any] | None = None
        self._key = WRAPPED_FORWARD if WRAPPED_FORWARD in vars(module) else "forward"
        self._own = vars(module).get(self._key)  # Some libraries give a module its own.

    def install(self, on_call: Callable[[], None] | None) -> None:
        # Not before the first call, since until then the check may give weights other values.
        forward = self._forward = self._forward or _forward_of(self._replacement, self.module)

        def noticed(*args: Any, **kwargs: Any) -> Any:
            assert on_call is not None
            on_call()
            return forward(*args, **kwargs)

        vars(self.module)[self._key] = forward if on_call is None else noticed

    def remove(self) -> None:
        vars(self.module).pop(self._key, None)
        if self._own is not None:
            vars(self.module)[self._key] = self._own
