"""Working in pieces, and on parked tensors, gives what working on whole tensors gives."""

import random
import sys

import pytest
import torch
from product import BUILD

sys.path.insert(0, str(BUILD / "lib/ksweep/python"))
from ksweep._worker import pieces, variations
from ksweep._worker.deviation import deviation, unequal
from ksweep._worker.guards import Housing
from ksweep._worker.parking import home_of
from ksweep._worker.shelf import Shelf, fetch, park
from ksweep._worker.tensors import are_identical

SCALING = {"least_sentinel": 64, "sentinel_gap": 16, "headroom": 4, "least_slice": 8}
TOLERANCE = {"relative": 0.01, "magnitude": 0, "step": 0, "step_share": 0, "statistics": True}
TOLERANCE |= {"sensitivity_weight": 2, "scaling": SCALING | {"least_share": 1e-12, "floor": 0}}


def draw(seed):
    """In any layout, with small slices, sentinels and elements that are no numbers."""
    chance = random.Random(seed)
    torch.manual_seed(seed)
    shape = [chance.choice([1, 3, 9, 16]) for _ in range(chance.randint(1, 3))]
    tensor = torch.randn(shape, dtype=torch.float64)
    tensor[0] *= chance.choice([1, 1e-3, 100])
    for odd in chance.sample([-1e9, 0, 0, torch.inf, torch.nan], 2):
        tensor.masked_fill_(torch.rand(shape) < 0.1, odd)
    return tensor.permute(chance.sample(range(len(shape)), len(shape)))


@pytest.fixture
def shelf(tmp_path):
    return Shelf({"least_bytes": 0, "host_bytes": 512, "folder": str(tmp_path)})


def flattened(message):
    nested = message.pop("moments", {})
    for name in ("found", "expected"):
        message[name] = message.get(name, [0])[0]
    return {
        name: float("nan" if value is None else value) for name, value in (message | nested).items()
    }


@pytest.mark.parametrize("chooses", [False, True])
def test_a_deviation_does_not_depend_on_the_pieces(shelf, monkeypatch, chooses):
    for seed in range(60):
        expected = draw(seed)
        actual, give = (
            (expected * (1 + 0.01 * torch.randn(expected.shape))).float(),
            torch.rand(expected.shape) / 100,
        )
        choice = (
            unequal(torch.rand(expected.shape) < 0.7, torch.zeros(expected.shape).bool())
            if chooses
            else None
        )
        whole = deviation(actual, expected, TOLERANCE, {}, give, choice)
        with monkeypatch.context() as patch:
            patch.setattr(pieces, "CPU_ELEMENTS", 7 + expected.numel() // 20)
            parked = [park(tensor, shelf._allocate) for tensor in (actual, expected, give)]
            apart = deviation(*parked[:2], TOLERANCE, {}, parked[2], choice)
        assert flattened(apart) == pytest.approx(
            flattened(whole), rel=1e-6, abs=1e-9, nan_ok=True
        ), seed


def test_a_parked_tensor_comes_back_with_its_values_and_its_layout(shelf, monkeypatch):
    monkeypatch.setattr(pieces, "CPU_ELEMENTS", 7)
    for seed in range(30):
        for tensor in (own := draw(seed), own[..., ::2], own[None].expand(3, *own.shape)):
            parked = park(tensor, shelf._allocate)
            back = fetch(parked)
            assert (home_of(parked) is not None, home_of(back), back.stride()) == (
                True,
                None,
                tensor.stride(),
            )
            assert torch.equal(back.nan_to_num(7), tensor.nan_to_num(7))
            assert are_identical(parked, tensor)
            assert not are_identical(parked, tensor.nan_to_num(7) + 1e10) or tensor.isinf().all()


def test_extreme_values_do_not_depend_on_the_pieces(shelf, monkeypatch):
    request = {"only": [], "varies_constants": False, "keeps_structure": True}
    request |= {"scale": 3, "shift": 1, "spikes": 8, "spike": 1e3}
    for seed in range(30):
        given = [draw(seed)]
        (whole,) = variations.vary(given, given, request, shelf)
        with monkeypatch.context() as patch:
            patch.setattr(pieces, "CPU_ELEMENTS", 7)
            (apart,) = variations.vary(given, given, request, shelf)
        assert torch.equal(apart.nan_to_num(7), whole.nan_to_num(7)), seed


@pytest.mark.parametrize("written", [0, 0x7E, 0x80, 0xFF])
def test_one_changed_byte_is_found_in_any_piece(written):
    housing = Housing(200_000, torch.device("cpu"))
    housing.admit(torch.empty(200_000, dtype=torch.uint8), "x", housing.storage())
    everything, length = [slice(0, None)], len(housing.bytes)
    for place in [0, length - 1, *random.Random(written).sample(range(length), 8)]:
        housing.bytes.fill_(0x7F)
        assert housing.trespass(0x7F, everything) == {}
        housing.bytes[place] = written
        expected = {"tensor": "x", "offset": place - housing.guard, "bytes": 1}
        assert housing.trespass(0x7F, everything) == expected


def test_gains_have_the_median_and_the_spread_of_the_relative_errors():
    gains = torch.randperm(9, generator=torch.Generator().manual_seed(0)).double().square() / 64
    expected = torch.ones(9, dtype=torch.float64)
    found = deviation(expected + gains, expected, TOLERANCE, {})["moments"]
    assert (found["median_gain"], found["gain_spread"]) == (16 / 64, (36 - 4) / 64)
