"""Runs a script as `__main__`, and tells the supervisor wherever it stops."""

from __future__ import annotations

import ast
import contextlib
import gc
import io
import math
import os
import random
import sys
import threading
import traceback
import types
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch

from ksweep._worker import steering, trees
from ksweep._worker.hosting import own_timers, sites, timers, torch_timer
from ksweep._worker.hosting.private_files import PrivateFiles
from ksweep._worker.hosting.source_lines import line_of
from ksweep._worker.hosting.timed import Timed, Times
from ksweep._worker.import_hooks import patch_on_import
from ksweep._worker.protocol import Dismissed, Message, failure, users_traceback
from ksweep._worker.switches import seed_everything

PATCHES: dict[str, Callable[[Any, Any], None]] = {
    "triton.testing": timers.patch_triton,
    "torch.utils.benchmark.utils.timer": torch_timer.patch_timer,
    "torch.utils.benchmark.utils.compare": torch_timer.patch_compare,
    "torch._inductor.runtime.benchmarking": timers.patch_inductor,
    "torch._inductor.utils": timers.patch_inductor_utils,
    "flashinfer.testing.utils": timers.patch_flashinfer,
}
#: The files of Inductor through which a script itself reaches a timer.
INDUCTORS_DOORS = ("/benchmarking.py", "/runtime_utils.py", "/_inductor/utils.py")
#: These take effect only as PyTorch or CUDA starts, which is before the script does.
EARLY_VARIABLES = ["CUDA_VISIBLE_DEVICES", "CUDA_LAUNCH_BLOCKING", "OMP_NUM_THREADS"]
EARLY_VARIABLES += ["MKL_NUM_THREADS", "PYTORCH_CUDA_ALLOC_CONF", "PYTORCH_ALLOC_CONF"]

#: Sends a reply, serves the requests about the case in hand, and gives the next Advance.
Pause = Callable[[Message], Message]


def _is_autotuning() -> bool:
    paths = (frame.f_code.co_filename for frame, _ in traceback.walk_stack(sys._getframe()))
    return any(
        "/autotuner" in path or ("/torch/_inductor/" in path and not path.endswith(INDUCTORS_DOORS))
        for path in paths
    )


def _flush_files() -> None:
    """Python's exit may drop the buffer of an open file that a timed callable kept alive."""
    for one in gc.get_objects():
        if issubclass(type(one), io.IOBase):
            with contextlib.suppress(OSError, ValueError):  # Most are closed.
                one.flush()


@contextlib.contextmanager
def _generators_kept() -> Iterator[None]:
    """Whether or not a case is timed, the script goes on with the same random numbers.

    PyTorch's generators start again from the script's latest seed, so that arms which draw their
    inputs anew draw the same ones.
    """
    numpy: Any = sys.modules.get("numpy")
    states = random.getstate(), numpy and numpy.random.get_state(), torch.initial_seed()
    gpu_seed = torch.cuda.initial_seed() if torch.cuda.is_initialized() else None
    try:
        yield
    finally:
        random.setstate(states[0])
        if numpy:
            numpy.random.set_state(states[1])
        torch.default_generator.manual_seed(states[2])
        if gpu_seed is not None:
            torch.cuda.manual_seed(gpu_seed)


class ScriptHost:
    def __init__(
        self, hello: Message, content: bytes, pause: Pause, condition: Callable[[], Message]
    ) -> None:
        """`condition` is the device's, after a failure."""
        self._path, self._script = hello["code"], hello["script"]
        self._pause, self._condition, self._on_cpu = pause, condition, hello["device"] == "cpu"
        self._own_timers = [own_timers.OwnTimer(text, self) for text in self._script["timers"]]
        names = ("__main__", Path(self._path).stem, Path(self._path).name)
        self._inner_timers = [timer for timer in self._own_timers if timer.module in names]
        tree = ast.parse(content, self._path)
        own_timers.decorate_timers(tree, self._inner_timers)
        self._code = compile(tree, self._path, "exec", dont_inherit=True)
        self._pid, self._environment = os.getpid(), dict(os.environ)
        self._warnings: list[str] = []
        self._private_files = PrivateFiles()
        self._is_in_point = self._has_given_nan = self._point_got_nan = False
        self.timed: Timed | None = None  # What the script is stopped at.

    def warn(self, text: str) -> None:
        self._warnings += [] if text in self._warnings else [text]

    def is_listening(self) -> bool:
        if self.timed is not None or os.getpid() != self._pid or _is_autotuning():
            return False
        if threading.current_thread() is not threading.main_thread():
            self.warn("a timer that another thread called was left alone, and made no case")
            return False
        return True

    def _stop(self, reply: Message) -> Message:
        """What a timed call prints is no part of the script's output."""
        with contextlib.suppress(ValueError):  # The script may have closed it.
            sys.stdout.flush()
        output = os.dup(1)
        os.dup2(2, 1)
        try:
            with _generators_kept():
                return self._pause(reply)
        finally:
            os.dup2(output, 1)
            os.close(output)

    def _threads_label(self) -> list[Message]:
        return [sites.variable("threads", torch.get_num_threads(), "named")] * self._on_cpu

    def time(self, timed: Timed) -> Times:
        interprets = (
            "TRITON_INTERPRET" not in self._environment
            and os.environ.get("TRITON_INTERPRET") == "1"
        )
        reply: Message = {
            "type": "reached",
            "event": "timer",
            "cold": timed.cold,
            "method": timed.method,
        }
        reply |= {"threads": torch.get_num_threads(), "interprets": interprets}
        if not self._is_in_point:
            own = [
                *(timed.labels or self._threads_label()),
                sites.variable("timer", timed.timer, "trait"),
            ]
            is_titled = any(one["name"] in torch_timer.LABELS for one in timed.labels)
            reply["site"] = sites.describe_site(own, timed.source, is_titled)
        self.timed = timed
        try:
            request = self._stop(reply)
        finally:
            self.timed = None
        if not request["samples_ns"]:
            self._has_given_nan = self._point_got_nan = True
        return Times(
            [ns / 1e6 for ns in request["samples_ns"]] or [math.nan], request["iterations"]
        )

    def run_point(self, labels: list[Message], line_arg: str, call: Callable[[], Any]) -> Any:
        if self._is_in_point or not self.is_listening():
            return call()
        site = sites.describe_site(labels + self._threads_label(), {}, False) | {
            "line_arg": line_arg
        }
        reply = {
            "type": "reached",
            "event": "point",
            "site": site,
            "threads": torch.get_num_threads(),
        }
        if not self._stop(reply)["enters"]:
            self._has_given_nan = True
            return math.nan
        result, reply = math.nan, {"type": "reached", "event": "end_of_point"}
        self._is_in_point, self._point_got_nan = True, False
        try:
            with _generators_kept():
                result = call()
        except Exception as error:
            # After NaN, the fault is most likely that of the case which has none.
            if (condition := self._condition()).get("fatal") or not self._point_got_nan:
                reply = failure(error) | condition
            self._has_given_nan = True
        finally:
            self._is_in_point = False
        self._stop(reply)
        return result

    def _patch(self, module: types.ModuleType) -> None:
        if patch := PATCHES.get(module.__name__):
            patch(module, self)
        for timer in self._own_timers:
            if timer.module == module.__name__ and timer not in self._inner_timers:
                timer.patch(module)

    def _start(self, request: Message) -> dict[str, Any]:
        if request["output"]:
            os.dup2(output := os.open(request["output"], os.O_WRONLY | os.O_TRUNC), 1)
            os.close(output)
        if not request["writes_files"]:
            self._private_files.install()
        os.environ.setdefault("MPLBACKEND", "Agg")  # A window would wait for someone to close it.
        trees.prefer_folder(Path(self._path).resolve().parent)
        sys.argv = [self._path, *self._script["arguments"]]
        main = sys.modules["__main__"] = types.ModuleType("__main__")
        main.__file__ = self._path
        if self._inner_timers:
            vars(main)[own_timers.DECORATOR] = [
                timer.replacement_for for timer in self._inner_timers
            ]
        patch_on_import([*PATCHES, *(timer.module for timer in self._own_timers)], self._patch)
        if request["steering"]:
            steering.steer_from_now_on(request["steering"])
        seed_everything(request["seed"])
        return vars(main)

    def _how_it_exited(self, stop: SystemExit) -> str:
        frames = [
            (f, line) for f, line in traceback.walk_tb(stop.__traceback__) if sites.is_scripts(f)
        ]
        place = f"{os.path.basename(frames[-1][0].f_code.co_filename)}:{frames[-1][1]}"
        if stop.code not in (None, 0):
            how = (
                f"status {stop.code}"
                if isinstance(stop.code, int)
                else f"the message {str(stop.code)!r}"
            )
            return f"exited with {how}, at {place}"
        if not all(line_of(*one).is_last for one in frames):
            self.warn(f"the script exited early, at {place}, so any later cases are missing")
        return ""

    def _review(self) -> None:
        for name in EARLY_VARIABLES:
            if os.environ.get(name) != self._environment.get(name):
                self.warn(
                    f"the script set {name} after PyTorch had started, too late for any effect; "
                    "set it for ksweep instead"
                )
        for timer in self._own_timers:
            if not timer.is_found:
                self.warn(f"--timer {timer.module}:{timer.path} is nowhere in the script's code")

    def run(self, request: Message) -> Message:
        """Serves the first Advance. Its reply comes only when the script has ended."""
        scope, failed = self._start(request), ""
        try:
            exec(self._code, scope)
        except SystemExit as stop:
            failed = self._how_it_exited(stop)
        except Dismissed:
            raise
        except BaseException as error:
            hint = ", perhaps since a case without a time gave it NaN" * self._has_given_nan
            failed = f"raised an exception{hint}:\n{users_traceback(error)[-8000:]}"
        if os.getpid() != self._pid:  # The script forked, and its child ran to the end.
            os._exit(0)
        _flush_files()
        self._review()
        reply = {"type": "reached", "event": "end", "failure": failed, "warnings": self._warnings}
        return reply | {"spared_files": self._private_files.names()}
