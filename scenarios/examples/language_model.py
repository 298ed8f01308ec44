"""A Hugging Face language model: its prefill, a step of decoding, and a step of training."""

import functools
from typing import Any

import ksweep
import torch
import transformers

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@functools.cache
def _load(name: str, dtype: torch.dtype, device: torch.device) -> Any:
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=dtype, use_kernels=False)
    return model.to(device)


@ksweep.scenario(pass_="fwd")
def prefill(
    device: torch.device,
    name: str = MODEL,
    dtype: torch.dtype = torch.float32,
    batch: int = 1,
    length: int = 128,
) -> ksweep.Workload:
    """Reads a prompt, and gives the logits of its last token."""
    model = _load(name, dtype, device)
    prompt = torch.randint(model.config.vocab_size, (batch, length), device=device)
    return ksweep.Workload(lambda tokens: model(tokens, logits_to_keep=1).logits, prompt)


@ksweep.scenario(pass_="fwd")
def decode(
    device: torch.device,
    name: str = MODEL,
    dtype: torch.dtype = torch.float32,
    batch: int = 1,
    length: int = 128,
) -> ksweep.Workload:
    """Decodes one token after `length` others. ksweep puts the cache back before each call."""
    model = _load(name, dtype, device)
    tokens = torch.randint(model.config.vocab_size, (batch, length + 1), device=device)
    with torch.no_grad():
        cache = model(tokens[:, :-1], use_cache=True, logits_to_keep=1).past_key_values
    return ksweep.Workload(lambda token: model(token, past_key_values=cache).logits, tokens[:, -1:])


@ksweep.scenario
def train(
    device: torch.device,
    name: str = MODEL,
    dtype: torch.dtype = torch.float32,
    batch: int = 1,
    length: int = 128,
) -> ksweep.Workload:
    """Forward, backward and AdamW."""
    model = _load.__wrapped__(name, dtype, device).train()  # Its own, since training changes it.
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-5)

    def step(tokens: torch.Tensor) -> Any:
        loss = model(tokens, labels=tokens, use_cache=False).loss
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        return loss

    return ksweep.Workload(
        step, torch.randint(model.config.vocab_size, (batch, length), device=device)
    )
