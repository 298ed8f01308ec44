"""What the reply to `prepare` tells the supervisor about a workload."""

from __future__ import annotations

from ksweep._scenario import Workload
from ksweep._worker.modules import Reached
from ksweep._worker.native import CppWorkload
from ksweep._worker.operands import Operands
from ksweep._worker.protocol import Message, real


def checks_of(workload: Workload) -> Message:
    scores_output = workload.error is not None or callable(workload.metrics)
    relative = None if workload.tolerance is None else real(float(workload.tolerance))
    stated = workload.stated_tolerance if isinstance(workload, CppWorkload) else None
    return {
        "reference": workload.reference is not None,
        "own_check": workload.check is not None,
        "loss": workload.loss is not None,
        "scores_output": scores_output,
        "tolerance": stated or {"relative": relative},
    }


def encode_count(number: float | None) -> object:
    return None if number is None else real(float(number), nan="nan")


def differentiated(operands: Operands) -> list[str]:
    """Names the tensors at which backward ends, but only counts a model's many parameters."""
    if not operands.differentiates:
        return []
    names = list(operands.differentiated_inputs)
    count = len(operands.parameters)
    known = {id(t): name for name, t in Reached(operands.run).weights()} if 0 < count <= 8 else {}
    own = [known.get(id(parameter), "") for parameter in operands.parameters]
    return names + (own if all(own) else [f"{count} parameter" + "s" * (count > 1)])
