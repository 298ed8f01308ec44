"""Two models as Hugging Face's transformers defines them, with random weights."""

import ksweep
import torch
import transformers


@ksweep.scenario(pass_="fwd")
def resnet18(device, pass_, batch=8):
    config = transformers.ResNetConfig(
        layer_type="basic", depths=[2] * 4, hidden_sizes=[64, 128, 256, 512], num_labels=1000
    )
    model = transformers.ResNetForImageClassification(config).to(device).train(pass_ != "fwd")
    images = torch.randn(batch, 3, 224, 224, device=device)
    labels = torch.randint(1000, (batch,), device=device)
    if pass_ == "fwd":
        return lambda: model(images).logits
    return lambda: model(images, labels=labels).loss


@ksweep.scenario(pass_="fwd")
def distilgpt2(device, pass_, batch=2, length=128):
    config = transformers.GPT2Config(n_layer=6, use_cache=False)
    model = transformers.GPT2LMHeadModel(config).to(device).train(pass_ != "fwd")
    tokens = torch.randint(config.vocab_size, (batch, length), device=device)
    if pass_ == "fwd":
        return lambda: model(tokens).logits
    return lambda: model(tokens, labels=tokens).loss
