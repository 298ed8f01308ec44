"""Drawn and listed cases. PyTorch's own Fuzzer is the oracle for the distributions."""

import csv
import math
import subprocess
import sys

import numpy as np
import pytest
import torch
from product import BUILD, ROOT
from torch.utils.benchmark import FuzzedParameter, FuzzedTensor, Fuzzer, ParameterAlias
from torch.utils.benchmark.op_fuzzers import binary, sparse_binary, sparse_unary, unary

COUNT = 3000


@pytest.fixture(autouse=True)
def usable_oracle(monkeypatch):
    """PyTorch 2.11 has this guard backward, and refuses exactly the weights that sum to one."""
    monkeypatch.setattr(FuzzedParameter, "_check_distribution", lambda _, weights: weights)


def our_draws(name, count=COUNT):
    command = [BUILD / "tests/print_draws", ROOT / f"scenarios/aten/{name}.toml", str(count), "1"]
    return list(
        csv.DictReader(subprocess.check_output(command, text=True).splitlines(), delimiter="\t")
    )


def their_draws(fuzzer):
    """Parameters alone: `take` would also allocate every tensor."""
    state = np.random.RandomState(1)
    return [fuzzer._generate(state) for _ in range(COUNT)]


def distance(ours, theirs):
    """The Kolmogorov-Smirnov statistic."""
    ours, theirs = np.sort(ours), np.sort(theirs)
    points = np.concatenate([ours, theirs])
    shares = [np.searchsorted(side, points, "right") / len(side) for side in (ours, theirs)]
    return np.abs(shares[0] - shares[1]).max()


def expect_alike(ours, theirs):
    # Samples of one distribution pass this bound once in 100,000 tries.
    bound = math.sqrt(-math.log(1e-5 / 2) / COUNT)
    gaps = {name: distance([o[name] for o in ours], [t[name] for t in theirs]) for name in ours[0]}
    assert {name: gap for name, gap in gaps.items() if gap > bound} == {}


def mixture(name, low, high, weights, others=(), least_power=2):
    """Log-uniform over low..high, a power of two, or one of the others."""
    powers = [2**i for i in range(1, 12) if 2**i >= least_power]
    options = [ParameterAlias(f"{name}_log"), ParameterAlias(f"{name}_pow2"), *others]
    return [
        FuzzedParameter(f"{name}_log", low, high + 1, "loguniform"),
        FuzzedParameter(f"{name}_pow2", distribution=dict.fromkeys(powers, 1 / len(powers))),
        FuzzedParameter(name, distribution=dict(zip(options, weights, strict=True))),
    ]


def size_features(draw, names):
    sizes = {name: int(draw[name]) for name in names}
    powers = {f"{name} is a power": size.bit_count() == 1 for name, size in sizes.items()}
    equal = {f"{a} = {b}": sizes[a] == sizes[b] for a in names for b in names if a < b}
    return sizes | powers | equal


def test_matmul_matches_the_oracle():
    m, k = ParameterAlias("m"), ParameterAlias("k")
    fuzzer = Fuzzer(
        [
            mixture("m", 1, 2048, [0.5, 0.5]),
            mixture("k", 1, 2048, [0.3, 0.4, 0.3], [m]),
            mixture("n", 1, 2048, [0.3, 0.4, 0.15, 0.15], [m, k]),
        ],
        [FuzzedTensor(name, tuple(name), max_elements=2**20) for name in ("mk", "kn")],
        [lambda p: p["m"] * p["k"] * p["n"] < 2**30],
    )
    expect_alike(
        *([size_features(d, "mkn") for d in s] for s in (our_draws("matmul"), their_draws(fuzzer)))
    )


def test_conv2d_matches_the_oracle():
    def twins(name, high):
        own, first = ParameterAlias(f"{name}_own"), ParameterAlias(f"{name}_h")
        singles = [FuzzedParameter(f"{name}_{s}", 1, high, "uniform") for s in ("h", "own")]
        return [*singles, FuzzedParameter(f"{name}_w", distribution={first: 0.5, own: 0.5})]

    usual = [7, 14, 28, 56, 112, 224]
    fuzzer = Fuzzer(
        [
            mixture("n", 1, 1024, [0.5, 0.5]),
            mixture("c", 1, 1024, [0.25, 0.65, 0.1], [3]),
            mixture("h", 7, 500, [0.4, 0.4, *[0.2 / 6] * 6], usual, least_power=8),
            mixture("w", 7, 500, [0.25, 0.25, 0.5], [ParameterAlias("h")], least_power=8),
            mixture("out_channels", 4, 1024, [0.5, 0.5]),
            twins("kernel", 7),
            twins("stride", 3),
        ],
        [FuzzedTensor("x", tuple("nchw"), max_elements=2**20)],
    )
    ours = our_draws("conv2d")
    names = [name for name in ours[0] if not name.startswith("x_")]
    expect_alike(*([size_features(d, names) for d in side] for side in (ours, their_draws(fuzzer))))
    assert np.mean([draw["x_order"] == "0,1,2,3" for draw in ours]) == pytest.approx(0.8, abs=0.03)


def layout_features(name, sizes, steps):
    figures = {"dim": len(sizes), "first": sizes[0], "last": sizes[-1], "step": steps[0]}
    figures |= {"elements": math.prod(sizes), "gaps": math.prod(steps)}
    figures |= {"power": sizes[0].bit_count() == 1, "ones": sizes.count(1)}
    return {f"{name} {key}": value for key, value in figures.items()}


@pytest.mark.parametrize(
    ("name", "oracle"),
    [
        ("unary", unary.UnaryOpFuzzer),
        ("binary", binary.BinaryOpFuzzer),
        ("sparse_unary", sparse_unary.UnaryOpSparseFuzzer),
        ("sparse_binary", sparse_binary.BinaryOpSparseFuzzer),
    ],
)
def test_elementwise_fuzzers_match_the_oracle(name, oracle):
    fuzzer, is_sparse = oracle(seed=0), name.startswith("sparse")
    draws, ours, theirs = our_draws(name), [], []
    for draw, params in zip(draws, their_draws(fuzzer), strict=True):
        ours.append({})
        theirs.append({})
        for tensor in fuzzer._tensors:
            own = "x" if is_sparse else tensor.name
            sizes, steps = draw[f"{own}_shape"].split("x"), draw[f"{own}_steps"].split(",")
            ours[-1] |= layout_features(tensor.name, [*map(int, sizes)], [*map(int, steps)])
            theirs[-1] |= layout_features(tensor.name, *tensor._get_size_and_steps(params)[:2])
        if is_sparse:
            ours[-1] |= {"density": float(draw["density"]), "sparse": int(draw["sparse_dim"])}
            ours[-1] |= {"coalesced": draw["coalesced"] == "true"}
            theirs[-1] |= {"density": params["density"], "coalesced": params["coalesced"]}
            theirs[-1] |= {"sparse": min(params["sparse_dim"], params["dim_parameter"])}
    expect_alike(ours, theirs)
    if not is_sparse:
        natural = np.mean([d["x_order"] in ("0,1", "0,1,2") for d in draws if d["dim"] != "1"])
        assert natural == pytest.approx(fuzzer._tensors[0]._probability_contiguous, abs=0.04)


def test_a_draw_depends_on_the_seed_and_its_number_alone(ksweep):
    ksweep.run("matmul", "--fuzz", "3", "--seed", "1", dtype="float32,float64")
    saved = torch.load(ksweep.output / "results.pth")
    assert saved["dims"] == ["dtype", "draw", "pass", "threads"]
    assert saved["draws"] == {
        axis: [int(d[axis]) for d in our_draws("matmul")[:3]] for axis in "mkn"
    }
    assert ksweep.export("t.csv").read_text().startswith("dtype,draw,pass,threads,m,k,n,outcome,")
    ksweep.output = ksweep.directory / "python"
    ksweep.run("matmul", "--fuzz", "2", "--seed", "1", "--env", f"ours={sys.executable}")
    assert [case["case"]["m"] for case in ksweep.cases()] == saved["draws"]["m"][:2]


def test_a_drawn_tensor_reaches_python_with_its_layout(ksweep):
    (ksweep.directory / "f.py").write_text(
        "import ksweep\ndef f(x, dtype):\n"
        "    strides = {f's{i}': stride for i, stride in enumerate(x.stride())}\n"
        "    return ksweep.Workload(int, metrics=strides | {'width': x.element_size()})\n"
    )
    (ksweep.directory / "s.toml").write_text(
        'scenario = "f.py"\n[fuzzer.tensors.x]\nsizes = [3, 5]\nsteps = [2, 4]\ncontiguous = 0\n'
    )
    ksweep.run("s.toml", "--fuzz", "1", dtype="float64,int8")
    strides = torch.empty(5 * 4, 3 * 2).t()[::2, ::4].stride()
    assert [(c["s0"], c["s1"], c["width"]) for c in ksweep.cases()] == [
        (*strides, 8),
        (*strides, 1),
    ]


def test_listed_cases_keep_their_labels(ksweep):
    listing = "\ufeffBERT layers\r\n\r\nLayer; M ;K;N\r\nqkv;8;16;48\r\n\r\nout;8;16;16\r\n"
    (ksweep.directory / "shapes.csv").write_bytes(listing.encode())
    table = ksweep.run("matmul", "--cases", "shapes.csv").stdout
    assert ["0", "qkv", "8", "16", "48", "ok"] in [line.split()[:6] for line in table.splitlines()]
    saved = torch.load(ksweep.output / "results.pth")
    assert saved["draws"] == {"layer": ["qkv", "out"], "m": [8, 8], "k": [16, 16], "n": [48, 16]}
    (ksweep.directory / "shapes.csv").write_bytes(listing.replace("48", "49").encode())
    assert "resuming after 1" in ksweep.run("matmul", "--cases", "shapes.csv").stderr
