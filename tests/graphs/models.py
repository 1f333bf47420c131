"""Small Hugging Face models, built from configs."""

import torch
import transformers

SMALL = dict(hidden_size=16, num_hidden_layers=2, num_attention_heads=2, intermediate_size=32, vocab_size=64)


def build(family, **config):
    return transformers.AutoModel.from_config(transformers.AutoConfig.for_model(family, **config)).eval()


def llama(**config):
    return build("llama", **SMALL | config)


def tokens(length=6):
    return torch.randint(3, 64, (2, length))
