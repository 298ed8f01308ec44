"""Environment variables that change during a case, told apart by whose code changed them."""

from __future__ import annotations

import os
import sys
import traceback
from collections.abc import Callable
from typing import Any

import torch

from ksweep._home import STANDARD_LIBRARY, split_installed

TORCH = os.path.dirname(torch.__file__) + "/"


def _writer() -> str:
    """The file whose code is changing a variable. Triton's knobs may do that for PyTorch."""
    frames = traceback.walk_stack(sys._getframe())
    paths = [frame.f_code.co_filename for frame, _ in frames]
    callers = [path for path in paths if path != __file__ and not _is_standard(path)] or [""]
    outer = next((path for path in callers if not path.endswith("/triton/knobs.py")), "")
    return outer if outer.startswith(TORCH) else callers[0]


def _is_standard(path: str) -> bool:
    return path.startswith((STANDARD_LIBRARY, "<frozen")) and not split_installed(path)[0]


class Variables:
    """A library may set a variable only once in a process, so only the user's changes are undone.

    PyTorch's changes stay, as they would in any program: Inductor names its ptxas in one, for
    example. A change by any other installed package may be one that a case asked it for, and can
    neither stay nor be undone.
    """

    def __init__(self) -> None:
        self._expected = dict(os.environ)
        self._writers: dict[str, str] = {}  # The file that last changed each variable.
        os.putenv = self._watched(os.putenv)  # os.environ calls these two.
        os.unsetenv = self._watched(os.unsetenv)

    def _watched(self, change: Callable[..., None]) -> Callable[..., None]:
        def watched(name: Any, *value: Any) -> None:
            change(name, *value)
            self._writers[os.fsdecode(name)] = _writer()

        return watched

    def put_back(self, imported: bool) -> bool:
        """Whether the next case may run here. What an import set must not be undone."""
        writers, self._writers = self._writers, {}
        for name, writer in writers.items():
            before, now = self._expected.get(name), os.environ.get(name)
            if writer.startswith(TORCH):
                _assign(self._expected, name, now)
            elif now != before and (imported or split_installed(writer)[0]):
                return False
            elif now != before:
                _assign(os.environ, name, before)
        self._writers.clear()
        return True


def _assign(variables: Any, name: str, value: str | None) -> None:
    if value is None:
        variables.pop(name, None)
    else:
        variables[name] = value
