"""Real architectures record the same text twice, with other weights, and agree with eager."""

import shutil

import pytest
import torch

from pytest_rockskip.hooks import account
from pytest_rockskip.hooks import parity as parity_hooks
from pytest_rockskip.hooks.snapshots.comparing import CheckOfTest
from tests.graphs.models import SMALL, build, tokens

pytestmark = pytest.mark.slow
needs_a_compiler = pytest.mark.skipif(
    not any(map(shutil.which, ("g++", "clang++", "cl"))), reason="needs a C++ compiler"
)

DECODER = SMALL | {"num_key_value_heads": 1, "head_dim": 8, "pad_token_id": 0}
SEQ2SEQ = dict(
    vocab_size=64, d_model=16, encoder_layers=1, decoder_layers=1, encoder_ffn_dim=32, decoder_ffn_dim=32,
    encoder_attention_heads=2, decoder_attention_heads=2,
)  # fmt: skip
IMAGES = SMALL | {"image_size": 8, "patch_size": 4}


@pytest.fixture(autouse=True)
def seeded():
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        yield


def text():
    return {"input_ids": tokens()}


def masked_text():
    return text() | {"attention_mask": torch.tensor([[1] * 6, [1] * 4 + [0] * 2])}


def translation():
    return text() | {"decoder_input_ids": tokens(3)}


def images(size=8):
    return {"pixel_values": torch.randn(2, 3, size, size)}


def speech():
    return {"input_features": torch.randn(2, 4, 12), "decoder_input_ids": tokens(3)}


FAMILIES = {
    "albert": (SMALL | {"embedding_size": 8}, masked_text),
    "bart": (SEQ2SEQ, translation),
    "bloom": (dict(vocab_size=64, hidden_size=16, n_layer=2, n_head=2), text),
    "convnext": (dict(hidden_sizes=[4, 8], depths=[1, 1], num_stages=2), lambda: images(16)),
    "deberta-v2": (SMALL, masked_text),
    "distilbert": (dict(vocab_size=64, dim=16, n_layers=2, n_heads=2, hidden_dim=32), masked_text),
    "gemma2": (DECODER, text),
    "gpt_neox": (SMALL, text),
    "mamba": (dict(vocab_size=64, hidden_size=8, num_hidden_layers=1, state_size=4), text),
    "mistral": (DECODER | {"sliding_window": 4}, masked_text),
    "mixtral": (DECODER | {"num_local_experts": 2, "num_hidden_layers": 1}, text),
    "opt": (SMALL | {"ffn_dim": 32, "word_embed_proj_dim": 16}, text),
    "qwen3": (DECODER, text),
    "resnet": (dict(embedding_size=4, hidden_sizes=[8, 8], depths=[1, 1]), lambda: images(16)),
    "roberta": (SMALL, masked_text),
    "swin": (dict(image_size=8, patch_size=2, embed_dim=8, depths=[2], num_heads=[2], window_size=2), images),
    "vit": (IMAGES, images),
    "whisper": (SEQ2SEQ | dict(num_mel_bins=4, max_source_positions=6, pad_token_id=0), speech),
}


@pytest.fixture
def snapshots(monkeypatch):
    """The texts follow the installed transformers, so they are compared with each other, not with files."""
    found = []
    monkeypatch.setattr(CheckOfTest, "compare", lambda check: found.append(check._rendering.snapshot))
    return found


@pytest.fixture
def left_out(monkeypatch):
    """What parity says that it could not compare."""
    notices = []
    monkeypatch.setattr(account, "notify", lambda _, notice: notices.append(notice.text))
    return notices


@pytest.mark.parametrize("family", FAMILIES)
def test_family(graph_snapshot, snapshots, left_out, family):
    config, inputs = FAMILIES[family]
    for parity in (True, False):
        graph_snapshot.check(build(family, **config), kwargs=inputs(), parity=parity)

    assert snapshots[0] == snapshots[1]
    assert snapshots[0].saved.tensors > 0 and not left_out


@needs_a_compiler
@pytest.mark.parametrize("family", FAMILIES)
def test_family_under_inductor(graph_snapshot, snapshots, left_out, family):
    config, inputs = FAMILIES[family]
    graph_snapshot.check(build(family, **config), kwargs=inputs(), backend="inductor")
    assert snapshots[0].saved.tensors > 0 and not left_out


@pytest.mark.rockskip_parity("on")
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("backend", ["aot_eager", pytest.param("inductor", marks=needs_a_compiler)])
@pytest.mark.parametrize("family", FAMILIES)
def test_family_under_parity(request, pytestconfig, family, backend, dtype):
    """Inference, and two training steps. A false alarm fails it, and the summary has the counts."""
    if (family, backend, dtype) == ("gpt_neox", "inductor", "bfloat16"):
        from torch._inductor.exc import InductorError

        reason = "on some processors, Inductor's C++ for this backward does not compile"
        request.applymarker(pytest.mark.xfail(raises=InductorError, reason=reason))
    config, inputs = FAMILIES[family]
    dtype = getattr(torch, dtype)
    torch.compiler.reset()
    model = build(family, **config).to(dtype)
    compiled, optimizer = torch.compile(model, backend=backend), torch.optim.SGD(model.parameters(), lr=0.01)

    def hidden_state():
        given = {
            name: each.to(dtype) if each.is_floating_point() else each for name, each in inputs().items()
        }
        return compiled(**given).last_hidden_state

    with torch.no_grad():
        hidden_state()
    model.train()
    for _ in range(2):
        hidden = hidden_state()
        (hidden * torch.randn_like(hidden)).sum().backward()
        optimizer.step()
        optimizer.zero_grad()

    counts = parity_hooks.install(pytestconfig).findings.counts
    assert counts["whole", ""] + counts["by graph", ""] == 3 and counts["backward", ""] >= 2, counts
