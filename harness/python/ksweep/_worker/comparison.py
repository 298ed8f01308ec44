"""Whether two tensors agree. It follows harness/worker/comparison.cpp."""

from __future__ import annotations

import math
import sys
from dataclasses import dataclass

import torch

from ksweep._worker.tensors import Tensor, dense, is_inexact, widest

PIECE = 2**20


@dataclass
class Findings:
    """The sum of several comparisons: the first that differs, or else the last that is open."""

    compared: bool = False
    differs: bool = False
    detail: str = ""
    relative_error: float = 0.0

    def add(self, what: str, other: Findings) -> None:
        self.compared = True
        self.relative_error = max(self.relative_error, other.relative_error)
        if other.detail and not self.differs:
            self.differs, self.detail = other.differs, f"{what} {other.detail}"


def relative_tolerance(tensors: list[Tensor], growth: float, tf32: bool) -> float:
    """For an answer as precise as the least precise of the tensors; zero for integers."""
    epsilon = max((torch.finfo(t.dtype).eps for t in tensors if is_inexact(t)), default=0.0)
    if tf32 and epsilon == 2**-23:
        epsilon = 2**-10
    # Narrow types are stored with their own error, but summed in float32.
    stored = 4 * epsilon if epsilon > 2**-23 else 0.0
    return float((16 + 8 * max(growth, 1)) * min(epsilon, 2**-23) + stored)


def distances(actual: Tensor, expected: Tensor) -> Tensor:
    """Zero where the two are equal, and infinite where only one is a number."""
    if is_inexact(actual) and is_inexact(expected):
        wide, wanted = actual.to(widest(actual)), expected.to(widest(expected))
    else:
        wide, wanted = actual, expected
    same = wide == wanted
    distance = (wide.to(widest(wide)) - wanted.to(widest(wanted))).abs()
    if actual.is_floating_point() and expected.is_floating_point() and wide is not actual:
        # A right answer overflows and underflows where its dtype must.
        same |= wide.isinf() & (wide == expected.to(actual.dtype).to(wide.dtype))
        same |= distance <= (2**-23 if actual.dtype == torch.float16 else 2**-126)
    distance.nan_to_num_(math.inf, math.inf).clamp_min_(sys.float_info.min)
    return distance.masked_fill_(same | (wide.isnan() & wanted.isnan()), 0)


def _magnitudes(tensor: Tensor) -> Tensor:
    return tensor.to(widest(tensor)).abs().nan_to_num_(0, 0, 0)


def compare(actual: Tensor, expected: Tensor, share: float, slack: Tensor | None) -> Findings:
    if actual.shape != expected.shape:
        detail = f"has shape {list(actual.shape)}, expected {list(expected.shape)}"
        return Findings(True, True, detail, math.inf)
    if actual.numel() == 0:
        return Findings(True)
    got = dense(actual.detach()).reshape(-1)
    want = dense(expected.detach()).to(got.device).reshape(-1)
    largest = typical = 0.0
    for part in want.split(PIECE):
        sizes = _magnitudes(part)
        largest, typical = (
            max(largest, sizes.max().item()),
            math.hypot(typical, sizes.norm().item()),
        )
    typical /= math.sqrt(want.numel())
    give = None if slack is None else slack.to(got.device).reshape(-1)
    usual_give = 0.0 if give is None else give.median().item()

    worst, worst_at, largest_error = 0.0, 0, 0.0
    for start in range(0, got.numel(), PIECE):
        piece = slice(start, start + PIECE)
        error = distances(got[piece], want[piece])
        largest_error = max(largest_error, error.max().item())
        allowed = _magnitudes(want[piece]).add_(typical).mul_(share)
        if give is not None:
            allowed += 2 * (give[piece] + usual_give)
        ratio, index = error.div_(allowed).nan_to_num_(0, math.inf).max(0)
        if ratio.item() > worst:
            worst, worst_at = ratio.item(), start + index.item()

    relative = largest_error and (largest_error / largest if largest else math.inf)
    findings = Findings(True, worst > 1, relative_error=relative)
    if findings.differs:
        position = [
            worst_at // math.prod(actual.shape[i + 1 :]) % n for i, n in enumerate(actual.shape)
        ]
        findings.detail = (
            f"is {got[worst_at].item():.6g} at {position}, expected {want[worst_at].item():.6g} "
            f"({worst:.3g} times the tolerance)"
        )
    elif not largest and not want.isfinite().any():
        findings.detail = "has a reference with no finite element"
    elif share >= 0.25 or 4 * usual_give > 0.25 * typical:
        findings.detail = "has a tolerance so wide that a wrong answer could pass"
    return findings
