"""The request loop."""

from __future__ import annotations

import faulthandler
import json
import os
import socket
import sys
from collections.abc import Callable

from ksweep._worker.protocol import Message, Refusal, failure

DESCRIPTOR = 3


def open_service() -> Callable[[Message], Message]:
    try:
        from ksweep._worker.service import Service
    except ImportError as error:
        reason = f"{sys.executable} cannot run cases ({error}); install PyTorch 2.4 or later there"
        return lambda request: failure(Refusal(reason))
    return Service().handle


def main() -> None:
    faulthandler.enable()
    channel = socket.socket(fileno=DESCRIPTOR)
    channel.set_inheritable(False)
    worker = os.getpid()
    handle = open_service()
    for line in channel.makefile("rb"):
        request = json.loads(line)
        if request["type"] == "exit":
            sys.exit(request["status"])
        reply = handle(request)
        if os.getpid() != worker:  # The scenario forked, and its child came back here.
            os._exit(0)
        channel.sendall(json.dumps(reply, ensure_ascii=False).encode(errors="replace") + b"\n")
