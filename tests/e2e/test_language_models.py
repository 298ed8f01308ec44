"""Hugging Face's models, with random weights and a few small layers."""

import sys

import pytest
from product import ROOT

EXAMPLES = ROOT / "scenarios/examples"
CACHES = """
import ksweep, torch, transformers

def decode(kind, place):
    sizes = dict(vocab_size=64, hidden_size=16, intermediate_size=32, num_hidden_layers=2)
    window = 4 if "sliding" in kind else None
    config = transformers.MistralConfig(
        **sizes, num_attention_heads=2, num_key_value_heads=1, sliding_window=window)
    model = transformers.MistralForCausalLM(config).eval().requires_grad_(False)
    static = transformers.StaticCache(config=config, max_cache_len=8)
    cache = static if "static" in kind else transformers.DynamicCache(config=config)
    model(torch.randint(64, (1, 6)), past_key_values=cache)
    token, seen = torch.randint(64, (1, 1)), []

    def run(token, cache=cache):
        assert cache.get_seq_length() == 6
        seen.append(model(token, past_key_values=cache).logits)
        assert torch.equal(seen[0], seen[-1])

    return ksweep.Workload(run, (token, cache) if place == "input" else (token,))
"""
FORGETS = """
import copy, torch, transformers

class LlamaAttention(torch.nn.Module):
    def __init__(self, original):
        super().__init__()
        self.original = original

    def forward(self, *args, **named):
        own = {k: copy.deepcopy(v) for k, v in named.items() if isinstance(v, transformers.Cache)}
        return self.original(*args, **named | own)
"""


@pytest.fixture
def with_transformers(ksweep):
    ksweep.env |= {"KSWEEP_PYTHON": sys.executable, "HF_HUB_OFFLINE": "1"}
    return ksweep


def test_no_kind_of_cache_grows_between_calls(with_transformers):
    ksweep = with_transformers
    ksweep.write("caches.py", CACHES)
    kinds = "dynamic,static,sliding,sliding_static"
    ksweep.run("caches.py", "--samples", "4", kind=kinds, place="input,closure")
    assert ksweep.column("outcome") == ["ok"] * 8


def test_the_examples_are_captured_and_swapped(with_transformers):
    import transformers

    ksweep = with_transformers
    sizes = {"vocab_size": 64, "hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 2}
    config = transformers.LlamaConfig(**sizes, num_attention_heads=2)
    transformers.LlamaForCausalLM(config).save_pretrained(ksweep.directory / "tiny")
    axes = ["-a", "name=tiny", "-a", "length=6"]
    said = ksweep("capture", f"{EXAMPLES}/language_model.py:decode", *axes, "-o", "m.ops").stderr
    text = (ksweep.directory / "m.ops").read_text()
    assert "scaled_dot_product_attention(randn(1, 2, 1, 8), randn(1, 2, 7, 8)" in text
    assert "warning: the model also made" not in said
    assert all("module=LlamaForCausalLM" in line for line in text.splitlines() if "aten::" in line)

    flags = [f"--swap=mine={EXAMPLES}/fused_norm.py", "--replicates=1", "--max-replicates=1"]
    for scenario in ("prefill", "decode", "train"):
        ksweep.anew().run(f"{EXAMPLES}/language_model.py:{scenario}", *axes, *flags, impl="mine")
        (case,) = ksweep.cases()
        assert case["checked"]
        assert "it swaps LlamaRMSNorm in 5 modules" in case["remarks"]

    ksweep.write("forgets.py", FORGETS)
    ksweep.anew().run(
        f"{EXAMPLES}/language_model.py:decode",
        *axes,
        "--swap=mine=forgets.py",
        impl="mine",
        status=1,
    )
    assert "cache.layers[0].keys" in ksweep.column("evidence")[0]
