"""What a check needs of the case that was timed."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ksweep._scenario import Workload
from ksweep._worker.first_call import FirstCall
from ksweep._worker.marks import Marks
from ksweep._worker.protocol import Message
from ksweep._worker.renewal import TimedCall
from ksweep._worker.shelf import Shelf
from ksweep._worker.tensors import Tensor
from ksweep._worker.weights import ConstantWeights


@dataclass
class TimedCase:
    request: Message
    workload: Workload
    prepare: Callable[[], Workload]  # Makes the case anew.
    draw: Callable[[int], Any]  # Makes its inputs with a salt.
    marks: Marks
    shelf: Shelf
    weights: ConstantWeights
    first_call: FirstCall | None
    calls: list[TimedCall]  # Those that were kept.
    seeds: list[Tensor]  # Of their backward passes, before any could be overwritten.
    retains_graph: bool
