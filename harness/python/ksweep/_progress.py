"""Runs a sweep as a child, and shows its progress wherever Python's own output goes."""

from __future__ import annotations

import codecs
import contextlib
import os
import re
import subprocess
import sys
import tty
from collections.abc import Iterator

ERASE = "\r\x1b[K"
REFUSAL = re.compile(r"(?:^|(?<=\[K))ksweep: (?!\d)", re.MULTILINE)


def _texts_from(descriptor: int) -> Iterator[str]:
    def chunks() -> Iterator[bytes]:
        with contextlib.suppress(OSError):  # Which is how a terminal ends.
            while chunk := os.read(descriptor, 65536):
                yield chunk

    return codecs.iterdecode(chunks(), "utf-8", errors="replace")


def run_showing_progress(command: list[str], variables: dict[str, str]) -> tuple[int, str]:
    """Its exit status and its stderr. No process is left if this raises."""
    in_notebook = "ipykernel" in sys.modules
    # On a terminal ksweep redraws one line, which a notebook can do too.
    ours, theirs = os.openpty() if in_notebook or sys.stderr.isatty() else os.pipe()
    with open(ours, "rb"), open(theirs, "wb") as stderr:
        if stderr.isatty():
            tty.setraw(theirs)
        quiet = subprocess.DEVNULL
        process = subprocess.Popen(command, env=variables, stdin=quiet, stdout=quiet, stderr=stderr)
        said, refused = [], False
        try:
            stderr.close()
            for text in _texts_from(ours):
                said.append(text)
                # A refusal comes last, and the caller raises it.
                shown = "" if refused else (parts := REFUSAL.split(text, 1))[0]
                refused = refused or len(parts) > 1
                sys.stderr.write(shown.replace(ERASE, f"\r{'':79}\r") if in_notebook else shown)
                sys.stderr.flush()
        except BaseException:
            process.terminate()
            said += _texts_from(ours)
            raise
        finally:
            process.wait()
    return process.returncode, "".join(said)
