"""The request loop."""

from __future__ import annotations

import contextlib
import faulthandler
import gc
import json
import os
import signal
import socket
import sys
import threading
from collections.abc import Callable

from ksweep._worker.data_files import watch_open
from ksweep._worker.protocol import Message, Refusal, failure

DESCRIPTOR = 3
Handler = Callable[[Message], Message]


def open_service(send: Callable[[Message], None]) -> Handler:
    watch_open()
    gc.disable()  # Collections would walk all that PyTorch has imported so far, many times over.
    try:
        from ksweep._worker.service import Service
    except ImportError as error:
        reason = f"{sys.executable} cannot run cases ({error}); install PyTorch 2.4 or later there"
        return lambda request: failure(Refusal(reason))
    gc.freeze()
    gc.enable()
    return Service(send).handle


def in_a_child(handle: Handler, request: Message) -> Message:
    """So that the user's file leaves no trace in this process. If the child dies, so does this."""
    with open(os.memfd_create("reply"), "w+") as file:
        if (child := os.fork()) == 0:
            child, reply = os.getpid(), handle(request)
            if os.getpid() == child:
                print(json.dumps(reply), file=file, flush=True)
            os._exit(0)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        file.seek(0)
        if status == 0 and (text := file.read()):
            return dict(json.loads(text))
    if status < 0:
        with contextlib.suppress(OSError):  # SIGKILL has no handler.
            signal.signal(-status, signal.SIG_DFL)
        signal.raise_signal(-status)
    os._exit(status)


def main() -> None:
    faulthandler.enable()
    channel = socket.socket(fileno=DESCRIPTOR)
    channel.set_inheritable(False)
    worker, lock = os.getpid(), threading.Lock()

    def send(message: Message) -> None:
        line = json.dumps(message, ensure_ascii=False).encode(errors="replace") + b"\n"
        with lock:  # Any thread may import.
            channel.sendall(line)

    handle = open_service(send)
    for line in channel.makefile("rb"):
        request = json.loads(line)
        if request["type"] == "exit":
            sys.exit(request["status"])
        reply = in_a_child(handle, request) if request["type"] == "describe" else handle(request)
        if os.getpid() != worker:  # The scenario forked, and its child came back here.
            os._exit(0)
        send(reply)
