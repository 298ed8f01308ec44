"""The scenario `twin` of conformance.tsv. twin.cpp has the same modes."""

import ksweep
import torch


def _raise(error):
    raise error


def twin(mode, dtype: torch.dtype, device):
    x, weight = (torch.randn(8, 8, device=device).to(dtype) for _ in "xw")
    weight.requires_grad_()

    def doubled(x):
        return x * 2

    if mode == "sets_dtype":  # New values must be drawn as these were, or it would pass.
        drawn = torch.randn(8, 8, device=device)
        torch.set_default_dtype(torch.float64)
        return ksweep.Workload(lambda _, answer=drawn * 2: answer.clone(), (drawn,), doubled)

    def against(run, reference=doubled, **options):
        return ksweep.Workload(run, (x,), reference, **options)

    def itself(run):
        return against(run, run)

    return {
        "right": against(doubled),
        "wrong": against(lambda x: x * 2.5),
        "slightly_wrong": against(lambda x: x * 2.002),
        "tolerated": against(lambda x: x * 2.002, tolerance=0.01),
        "too_tolerant": against(doubled, tolerance=0.5),
        "wrong_gradient": against(lambda x: x + x.detach()),
        "wrong_shape": against(lambda x: doubled(x).flatten()),
        "too_many": against(lambda x: (doubled(x), x)),
        "coarse": against(lambda x: doubled(x).half()),
        "overwrites": against(lambda x: x.mul_(2)),
        "no_gradient": against(lambda x: doubled(x).detach()),
        "weights": itself(lambda x: x @ weight),
        "only_weights": ksweep.Workload(lambda: weight * 2, (), lambda: weight + weight),
        "random": itself(lambda x: x * torch.rand_like(x)),
        "amplified": itself(lambda x: (x * 1000).sin()),
        "all_nan": itself(lambda x: x * torch.nan),
        "negative_flops": ksweep.Workload(doubled, (x,), doubled, flops=-1),
        "nan_bytes": ksweep.Workload(doubled, (x,), doubled, bytes=torch.nan),
        "no_reference": against(doubled, None),
        "reference_skips": against(doubled, lambda x: _raise(ksweep.Skip("not today"))),
        "reference_throws": against(doubled, lambda x: _raise(RuntimeError("broken"))),
        "check_passes": against(doubled, None, check=lambda y, x: torch.equal(y, x * 2)),
        "check_fails": against(doubled, None, check=lambda y, x: torch.equal(y, x * 3)),
    }[mode]
