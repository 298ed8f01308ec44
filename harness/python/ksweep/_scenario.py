"""The names that a scenario is written with. Nothing here imports torch."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar, overload

Function = TypeVar("Function", bound=Callable[..., Any])


class Skip(Exception):
    """Raised by a scenario to make its case `skipped`, or by a reference to leave it unchecked."""


@dataclass
class Workload:
    """What to time, and how to tell whether it is right. Only `run(*inputs)` is timed."""

    #: A callable, or one for each value of the `impl` axis.
    run: Callable[..., Any] | Mapping[str, Callable[..., Any]] | None = None
    #: Its arguments, or a function that makes new ones before each call.
    inputs: Sequence[Any] | Callable[[], Sequence[Any]] = ()
    #: The same function, given float64 copies of the inputs.
    reference: Callable[..., Any] | None = None
    #: In place of `run`: steps for the `phase` axis. Each gets what the one before returned.
    phases: Mapping[str, Callable[..., Any]] | None = None
    #: Runs before each call.
    reset: Callable[[], object] | None = None
    #: `run` writes to its inputs, so each call gets copies.
    in_place: bool = False
    #: Reduces the output to a scalar in timed backward passes.
    loss: Callable[[Any], Any] | None = None
    #: The relative error allowed, in place of the one that follows from the dtype and the sizes.
    tolerance: float | None = None
    #: In place of `reference`: `check(output, *inputs)` fails by assertion or by returning False.
    check: Callable[..., object] | None = None
    #: The accuracy figure, from the output.
    error: Callable[[Any], float] | None = None
    #: Named figures to save beside the time, or a function that finds them from the output.
    metrics: Mapping[str, float] | Callable[[Any], Mapping[str, float]] = field(
        default_factory=dict
    )
    #: The operations, and the bytes moved, in one timed call.
    flops: float | None = None
    bytes: float | None = None


@dataclass(frozen=True)
class Declaration:
    defaults: Mapping[str, object]
    monotone: tuple[str, ...]


@overload
def scenario(function: Function, /) -> Function: ...
@overload
def scenario(
    *, monotone: Iterable[str] = (), **defaults: object
) -> Callable[[Function], Function]: ...
def scenario(
    function: Function | None = None, /, *, monotone: Iterable[str] = (), **defaults: object
) -> Any:
    """Gives a scenario's axes their default values: `@ksweep.scenario(n=[1024, 65536])`.

    `monotone` names the sizes along which `--prune` may infer. `pass_` stands for `pass`.
    """
    sizes = (monotone,) if isinstance(monotone, str) else tuple(monotone)

    def declare(target: Function) -> Function:
        vars(target)["ksweep_declaration"] = Declaration(defaults, sizes)
        return target

    return declare if function is None else declare(function)
