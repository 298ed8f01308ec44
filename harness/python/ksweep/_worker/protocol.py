"""Messages, and how an exception becomes one."""

from __future__ import annotations

import math
import traceback
from pathlib import Path
from typing import Any

from ksweep._scenario import Skip

VERSION = 3
PACKAGE = Path(__file__).resolve().parents[1]

Message = dict[str, Any]
DONE: Message = {"type": "done", "peak_bytes": None}


class Refusal(Exception):
    """The user's input cannot be used. The message says all, so it needs no traceback."""


def real(number: float) -> float | str | None:
    """JSON has no NaN or infinity."""
    if math.isnan(number):
        return None
    return number if math.isfinite(number) else str(number)


def users_traceback(error: BaseException) -> str:
    """The traceback without the worker's own frames."""
    summary = traceback.TracebackException.from_exception(error)
    summary.stack[:] = [f for f in summary.stack if not f.filename.startswith(str(PACKAGE))]
    text = "".join(summary.format()).rstrip()
    return text if text.startswith("Traceback") else f"Traceback:\n{text}"


def failure(error: BaseException) -> Message:
    """The first line says what happened, and the user's traceback follows."""
    outcome = "error"
    if isinstance(error, (Skip, Refusal)):
        evidence = str(error)
        outcome = "skipped" if isinstance(error, Skip) else "error"
    else:
        evidence = f"{type(error).__name__}: {error}"[:8000] + "\n" + users_traceback(error)[-8000:]
    if isinstance(error, MemoryError) or type(error).__name__ == "OutOfMemoryError":
        outcome = "oom"
    return {
        "type": "failure",
        "outcome": outcome,
        "evidence": evidence,
        "fatal": False,
        "gpu_memory": None,
        "was_refused_memory": False,
    }
