"""Takes the place of Triton's search for a configuration, as core/steering.h asks."""

from __future__ import annotations

import contextlib
import functools
import json
import os
import statistics
import timeit
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from ksweep import _autotuned as kernels
from ksweep._autotuned import Values, values_of
from ksweep._worker.compiling_ahead import compile_ahead
from ksweep._worker.import_hooks import patch_on_import
from ksweep._worker.protocol import Message, Refusal
from ksweep._worker.tensors import wait_for_gpu

HOOKS = ("reset_to_zero", "restore_value", "user_defined_pre_hook", "user_defined_post_hook")


@dataclass
class Launch:
    run: Callable[..., Any]  # Triton's own.
    tuner: Any
    args: tuple[Any, ...]
    kwargs: Values

    def by(self, tuner: Any) -> Any:
        return self.run(tuner, *self.args, **self.kwargs)


@dataclass(eq=False)
class Route:
    """How a kernel is launched at one key."""

    tuner: Any  # It has only one configuration.
    has_hooks: bool
    was_timed: bool


def _time_on_the_host(call: Callable[[], Any], **_: Any) -> list[float]:
    """Triton's own timer sees nothing of what its interpreter does."""
    return [1e3 * statistics.median(timeit.repeat(call, number=1, repeat=3))] * 3


class Pilot:
    def __init__(self, steering: Message) -> None:
        self._steering, self._is_timing = steering, False
        self._routes: dict[Any, Route] = {}
        self._unmet = [pin for pin in steering["pins"] if pin["is_tuned"]]
        self._hooked: set[Route] = set()  # In the present call of the work.
        self._restorers: dict[Any, Callable[[], Any]] = {}

    def begin_call(self) -> None:
        self._hooked.clear()

    def restore(self) -> None:
        """Puts back what the last timed call changed, as Triton does between its trials."""
        while self._restorers:
            self._restorers.popitem()[1]()
        self.begin_call()

    def end_timing(self) -> None:
        self._restorers.clear()

    def timed(self, loop: Callable[[int], Any]) -> Callable[[int], None]:
        def own(calls: int) -> None:
            self._is_timing = True
            try:
                loop(calls)
            finally:
                self._is_timing = False
            if self._unmet:
                raise Refusal("the work no longer launches this kernel with the key that it had")

        return own

    def _call_hooks(self, launch: Launch, route: Route) -> None:
        """Each call of the work then gives what its first call gives under Triton's autotuner."""
        tuner, config = launch.tuner, route.tuner.configs[0]
        arguments = kernels.arguments_of(tuner, launch.args, launch.kwargs) | config.all_kwargs()
        self._hooked.add(route)
        if self._is_timing and self._steering["has_hooks"] and tuner not in self._restorers:
            tuner.pre_hook(arguments)
            self._restorers[tuner] = functools.partial(tuner.post_hook, arguments, exception=None)
        else:
            tuner.pre_hook(arguments, reset_only=True)

    def _take(self, launch: Launch, route: Route) -> Any:
        if route.has_hooks and route not in self._hooked:
            self._call_hooks(launch, route)
        launch.tuner.best_config = route.tuner.configs[0]
        return launch.by(route.tuner)

    def _log(self, sighting: Message, event: str, config: Any) -> None:
        if path := self._steering["log"]:
            line = json.dumps(sighting | {"event": event, "configuration": values_of(config)})
            file = os.open(path, os.O_WRONLY | os.O_APPEND)
            os.write(file, line.encode() + b"\n")
            os.close(file)

    def _let_triton_pick(self, launch: Launch, configs: list[Any], sighting: Message) -> None:
        own = kernels.limited_to(launch.tuner, configs)
        own.cache, own.cache_results = {}, False
        if kernels.is_interpreted(own) and getattr(own, "_do_bench", None) is None:
            own.do_bench = _time_on_the_host
        launch.by(own)
        self._log(sighting, "picked", own.best_config)

    def _follow(self, pin: Message, launch: Launch, offered: list[Any], sighting: Message) -> Any:
        """Gives the pin's configuration."""

        def among(wanted: list[Values]) -> list[Any]:
            return [
                config for values in wanted for config in offered if values_of(config) == values
            ]

        if not (own := among([pin["configuration"]])):
            raise Refusal(f"{sighting['name']} no longer offers {pin['configuration']}")
        if self._is_timing and pin in self._unmet:
            self._unmet.remove(pin)
        if searched := among(pin["searched"]):
            pin["searched"] = []
            self._let_triton_pick(launch, searched, sighting)
        identity = json.dumps([pin["digest"], pin["key"]])
        if (
            pin["coming"]
            and identity not in _compiling
            and not kernels.is_interpreted(launch.tuner)
        ):
            _compiling.add(identity)
            processes = self._steering["compilers"]
            compile_ahead(launch.tuner, among(pin["coming"]), processes, launch.args, launch.kwargs)
        return own[0]

    def _sight(self, launch: Launch, offered: list[Any]) -> Message:
        tuner = launch.tuner
        arguments = kernels.arguments_of(tuner, launch.args, launch.kwargs)
        key = kernels.key_of(tuner, arguments)
        return {
            "name": tuner.base_fn.__name__,
            "digest": kernels.digest_of(tuner),
            "device": kernels.device_of(tuner, arguments),
            "key": key,
            "sizes": kernels.sizes_in(tuner, key),
            "offered": list(map(values_of, offered)),
            "has_hooks": any(getattr(tuner, name) for name in HOOKS),
            "is_timed": self._is_timing,
        }

    def _find_route(self, launch: Launch, key: Any) -> Any:
        offered = kernels.offered_by(launch.tuner, launch.args, launch.kwargs)
        sighting = self._sight(launch, offered)
        avoided = self._steering["avoided"].get(sighting["digest"], [])
        choices = sorted(offered, key=lambda config: values_of(config) in avoided)
        for pin in self._steering["pins"]:
            if (pin["digest"], pin["key"]) == (sighting["digest"], sighting["key"]):
                choices = [self._follow(pin, launch, offered, sighting)]
        for config in choices:
            own = kernels.limited_to(launch.tuner, [config])
            route = Route(own, sighting["has_hooks"], self._is_timing)
            self._log(sighting, "begun", config)
            try:
                result = self._take(launch, route)
            except Exception:
                self._log(sighting, "raised", config)
                if config is choices[-1]:
                    raise
                continue
            if self._steering["log"]:
                wait_for_gpu()  # So that a fault shows while its launch is the latest.
            self._log(sighting, "ran", config)
            self._routes[key] = route
            return result

    def launch(self, launch: Launch) -> Any:
        tuner = launch.tuner
        if not hasattr(tuner, "keys"):
            raise Refusal("--over autotune needs Triton 3.2 or later; upgrade it")
        key = (
            tuner,
            kernels.quick_key(tuner, kernels.arguments_of(tuner, launch.args, launch.kwargs)),
        )
        route = self._routes.get(key)
        if route is None or (self._is_timing and not route.was_timed):
            return self._find_route(launch, key)
        return self._take(launch, route)


#: The last one steers. A script has one for its own code, and each case has another.
_pilots: list[Pilot] = []
#: The kernels and keys for which this process has started compilers.
_compiling: set[str] = set()


def _patch(module: Any) -> None:
    run = module.Autotuner.run

    @functools.wraps(run)
    def steered(tuner: Any, *args: Any, **kwargs: Any) -> Any:
        if not _pilots or len(tuner.configs) < 2:
            return run(tuner, *args, **kwargs)
        return _pilots[-1].launch(Launch(run, tuner, args, kwargs))

    module.Autotuner.run = steered


@functools.cache
def _patch_once() -> None:
    patch_on_import(["triton.runtime.autotuner"], _patch)


def steer_from_now_on(steering: Message) -> Pilot:
    _patch_once()
    _pilots.append(Pilot(steering))
    return _pilots[-1]


@contextlib.contextmanager
def steered_by(steering: Message) -> Iterator[Pilot]:
    try:
        yield steer_from_now_on(steering)
    finally:
        _pilots.pop()


def as_one_call(function: Callable[..., Any]) -> Callable[..., Any]:
    """The function, as the whole of the work."""

    def call(*args: Any) -> Any:
        _pilots[-1].begin_call()
        return function(*args)

    return call


def restoring_before(action: Callable[[], Any] | None) -> Callable[[], None]:
    def restore_and_act() -> None:
        _pilots[-1].restore()
        if action is not None:
            action()

    return restore_and_act
