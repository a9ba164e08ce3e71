"""Encoders with relative positions: each field of their configs is used or refused."""

import pytest
import torch
import transformers

from accel_pipelines import AccelerationWarning, UnsupportedError, optimize, pipeline
from accel_pipelines.dropin.accelerators.encoder_forward import FusedForward
from accel_pipelines.kernels.cpu.backend import CpuKernels
from accel_pipelines.kernels.reference.backend import ReferenceKernels
from tests.answers import assert_stock_answers, stock_pipeline
from tests.tiny_heads import DEBERTA_V3

TYPES = ["modernbert", "mpnet", "deberta-v2"]
YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 150}
USED = [
    ("mpnet", {"hidden_act": "relu", "layer_norm_eps": 0.01}),
    ("modernbert", {}),
    ("modernbert", {"local_attention": 7, "global_attn_every_n_layers": 2, "norm_eps": 0.01}),
    ("modernbert", {"norm_bias": True, "mlp_bias": True, "attention_bias": True}),
    ("modernbert", {"hidden_activation": "silu", "global_rope_theta": 50, "local_rope_theta": 9}),
    ("modernbert", {"rope_scaling": YARN}),
    ("deberta-v2", DEBERTA_V3),
    ("deberta-v2", DEBERTA_V3 | {"position_buckets": 12, "max_relative_positions": 40}),
    ("deberta-v2", DEBERTA_V3 | {"position_buckets": -1, "max_relative_positions": 9}),
    ("deberta-v2", DEBERTA_V3 | {"share_att_key": False, "norm_rel_ebd": "none"}),
    ("deberta-v2", DEBERTA_V3 | {"share_att_key": False, "pos_att_type": "c2p"}),
    ("deberta-v2", DEBERTA_V3 | {"pos_att_type": "p2c", "embedding_size": 16}),
    ("deberta-v2", DEBERTA_V3 | {"relative_attention": False, "position_biased_input": True}),
    ("deberta-v2", {"type_vocab_size": 2}),
]
REFUSED = [
    ("mpnet", {"relative_attention_num_buckets": 64}, "relative_attention_num_buckets"),
    ("modernbert", {"rope_scaling": {"rope_type": "dynamic", "factor": 2.0}}, "rotary"),
    ("modernbert", {"hidden_activation": "mish"}, "mish"),
    ("modernbert", {"is_causal": True}, "decoder"),
    ("deberta-v2", DEBERTA_V3 | {"conv_kernel_size": 3}, "conv_kernel_size"),
    ("deberta-v2", DEBERTA_V3 | {"position_buckets": 7}, "position_buckets"),
]


def model_of(model_type, fields, auto_class=transformers.AutoModel):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(
        model_type, hidden_size=32, num_hidden_layers=3, num_attention_heads=2, vocab_size=50,
        intermediate_size=40, max_position_embeddings=512, pad_token_id=1, **fields,
    )  # fmt: skip
    model = auto_class.from_config(config).eval().requires_grad_(False)
    for tensor in model.parameters():
        tensor.add_(0.2 * torch.randn_like(tensor))
    return model


def batch_of(*lengths):
    mask = torch.arange(max(lengths)) < torch.tensor(lengths)[:, None]
    return {"input_ids": torch.randint(2, 50, mask.shape), "attention_mask": mask.long()}


@pytest.mark.parametrize(("model_type", "fields"), USED)
def test_a_field_is_used_on_both_back_ends(model_type, fields):
    model = model_of(model_type, fields)
    batch = batch_of(1, 20, 150, 300)
    real, expected = batch["attention_mask"].bool(), model(**batch)
    for kernels in CpuKernels("float32"), ReferenceKernels(torch.float32, torch.device("cpu")):
        found = FusedForward(model, kernels)(**batch)
        assert found.keys() == expected.keys() and not found[0][~real].any()
        torch.testing.assert_close(found[0][real], expected[0][real], atol=1e-4, rtol=0)


def test_deberta_reads_beyond_its_furthest_bucket():
    model, batch = model_of("deberta-v2", DEBERTA_V3), batch_of(600)
    found = optimize(model, fallback=False)(**batch)[0]
    torch.testing.assert_close(found, model(**batch)[0], atol=1e-4, rtol=0)


@pytest.mark.parametrize(("model_type", "fields", "reason"), REFUSED)
def test_a_field_is_refused(model_type, fields, reason):
    with pytest.raises(UnsupportedError, match=reason):
        optimize(model_of(model_type, fields), "bettertransformer", fallback=False)


@pytest.mark.parametrize("pooling", ["cls", "mean"])
def test_modernberts_classifier_gets_the_tokens_that_it_pools(pooling):
    classifier = transformers.AutoModelForSequenceClassification
    model = model_of("modernbert", {"classifier_pooling": pooling}, classifier)
    batch = batch_of(9, 4)
    found = optimize(model, fallback=False)(**batch).logits
    torch.testing.assert_close(found, model(**batch).logits, atol=1e-4, rtol=0)


@pytest.mark.parametrize("model_type", TYPES)
def test_a_gap_in_the_mask_keeps_its_distance(model_type):
    model = model_of(model_type, DEBERTA_V3 if "deberta" in model_type else {})
    batch = batch_of(9)
    batch["attention_mask"][0, 3:5] = 0
    with pytest.warns(AccelerationWarning, match="padding between tokens"):
        assert optimize(model)(**batch)[0].equal(model(**batch)[0])


@pytest.mark.parametrize("model_type", TYPES)
@pytest.mark.parametrize(
    "task",
    ["token-classification", "fill-mask", "zero-shot-classification", "question-answering"],
)
def test_the_other_tasks(task, model_type, head_of):
    folder = str(head_of(task, model_type))
    pipe = pipeline(task, folder, fallback=False)
    assert_stock_answers(pipe, stock_pipeline(task, folder), task)
    assert pipe.acceleration.used == "bettertransformer"
