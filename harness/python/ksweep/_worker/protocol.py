"""Messages, and how an exception becomes one. protocol/messages.h has their members' defaults."""

from __future__ import annotations

import dis
import math
import traceback
from pathlib import Path
from typing import Any

from ksweep._scenario import Skip

VERSION = 13
WORKER_DESCRIPTOR, CONTROL_DESCRIPTOR = 3, 4
PACKAGE = Path(__file__).resolve().parents[1]

Message = dict[str, Any]
DONE: Message = {"type": "done"}


class Refusal(Exception):
    """The user's input cannot be used. The message says all, so it needs no traceback."""


class Dismissed(BaseException):
    """The supervisor wants an exit with this status. It unwinds a script that has stopped."""

    def __init__(self, status: int) -> None:
        self.status = status


class NoFunction(Skip):
    """An impl does not replace the operator of this case."""


class CppError(Exception):
    """What C++ code threw. It has no traceback in Python that would help."""

    def __init__(self, evidence: str, outcome: str = "error", from_user: bool = False) -> None:
        super().__init__(evidence)
        self.outcome, self.from_user = outcome, from_user


def real(number: float, nan: str | None = None) -> float | str | None:
    """JSON has no NaN or infinity."""
    if math.isnan(number):
        return nan
    return number if math.isfinite(number) else str(number)


def users_traceback(error: BaseException) -> str:
    """The traceback without the worker's own frames."""
    summary = traceback.TracebackException.from_exception(error)
    summary.stack[:] = [f for f in summary.stack if not f.filename.startswith(str(PACKAGE))]
    text = "".join(summary.format()).rstrip()
    return text if text.startswith("Traceback") else f"Traceback:\n{text}"


def _is_from_native_code(error: BaseException) -> bool:
    """Whether it began as a RuntimeError that no `raise` statement made."""
    error = error.__cause__ or error  # As torch.compile wraps it.
    last = error.__traceback__
    while last is not None and last.tb_next is not None:
        last = last.tb_next
    raised = (
        last is None or last.tb_frame.f_code.co_code[last.tb_lasti] == dis.opmap["RAISE_VARARGS"]
    )
    return isinstance(error, RuntimeError) and not raised


def failure(error: BaseException) -> Message:
    """The first line says what happened, and the user's traceback follows."""
    if isinstance(error, CppError):
        return {"type": "failure", "evidence": str(error)[:16000]} | vars(error)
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
        "lacks_function": isinstance(error, NoFunction),
        "from_user": not _is_from_native_code(error),
    }
