"""ksweep run scenarios/examples/index_and_query.py -o runs/bloom"""

import ksweep
import torch

PRIME = 2**31 - 1


@ksweep.scenario(phase=["build", "query"], keys=[10_000, 1_000_000], bits_per_key=[8, 16])
def bloom_filter(keys: int, bits_per_key: int, device: torch.device) -> ksweep.Workload:
    """Building a Bloom filter and querying it, with its observed error rate"""
    size, hashes = keys * bits_per_key, round(0.7 * bits_per_key)
    factors, offsets = torch.randint(1, PRIME, (2, hashes, 1), device=device)
    # Members are even and strangers odd, so that none is both.
    members = 2 * torch.randint(PRIME // 2, (keys,), device=device)
    questions = torch.cat([members, 2 * torch.randint(PRIME // 2, (keys,), device=device) + 1])

    def places(values: torch.Tensor) -> torch.Tensor:
        return (factors * values + offsets) % PRIME % size

    def build(values: torch.Tensor) -> torch.Tensor:
        bits = torch.zeros(size, dtype=torch.bool, device=device)
        return bits.index_fill_(0, places(values).flatten(), True)

    return ksweep.Workload(
        phases={"build": build, "query": lambda bits: bits[places(questions)].all(0)},
        inputs=(members,),
        check=lambda found, _: found[:keys].all(),
        metrics=lambda found: {"false_positive_rate": found[keys:].float().mean()},
    )
