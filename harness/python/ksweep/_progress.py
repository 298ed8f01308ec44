"""Runs a sweep as a child, and shows its progress wherever Python's own output goes."""

from __future__ import annotations

import codecs
import contextlib
import json
import os
import selectors
import subprocess
import sys
import tty
from collections.abc import Callable, Iterator
from typing import Any

ERASE = "\r\x1b[K"
Event = dict[str, Any]


def _chunks_from(descriptors: list[int]) -> Iterator[tuple[int, bytes]]:
    """Each with its descriptor, until all are closed."""
    with selectors.DefaultSelector() as selector:
        for descriptor in descriptors:
            selector.register(descriptor, selectors.EVENT_READ)
        while selector.get_map():
            for key, _ in selector.select():
                chunk = b""
                with contextlib.suppress(OSError):  # Which is how a terminal ends.
                    chunk = os.read(key.fd, 65536)
                if chunk:
                    yield key.fd, chunk
                else:
                    selector.unregister(key.fd)


def _relay(output: int, events: int, listen: Callable[[Event], None], in_notebook: bool) -> None:
    decode = codecs.getincrementaldecoder("utf-8")("replace").decode
    unfinished = b""
    for descriptor, chunk in _chunks_from([output, events]):
        if descriptor == events:
            *lines, unfinished = (unfinished + chunk).split(b"\n")
            for line in lines:
                listen(json.loads(line))
        else:
            text = decode(chunk)
            sys.stderr.write(text.replace(ERASE, f"\r{'':79}\r") if in_notebook else text)
            sys.stderr.flush()


def run_showing_progress(
    command: list[str], variables: dict[str, str], listen: Callable[[Event], None]
) -> int:
    """Passes each event to `listen`, and returns the exit status. No process outlives it."""
    in_notebook = "ipykernel" in sys.modules
    # On a terminal ksweep redraws one line, which a notebook can do too.
    output, their_output = os.openpty() if in_notebook or sys.stderr.isatty() else os.pipe()
    events, their_events = os.pipe()
    with open(output, "rb"), open(events, "rb"):
        with open(their_output, "wb") as stderr, open(their_events, "wb"):
            if stderr.isatty():
                tty.setraw(their_output)
            process = subprocess.Popen(
                command,
                env=variables | {"KSWEEP_EVENTS": str(their_events)},
                pass_fds=[their_events],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=stderr,
            )
        try:
            _relay(output, events, listen, in_notebook)
        except BaseException:
            process.terminate()
            for _ in _chunks_from([output, events]):
                pass  # It saves its results first, and must not wait for a reader.
            raise
        finally:
            process.wait()
    return process.returncode
