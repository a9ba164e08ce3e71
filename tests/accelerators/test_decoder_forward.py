"""A decoder's `forward` on the engine: with its output layer, with a classifier, and bare."""

import copy
import pickle
import random
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import peft
import pytest
import torch
import transformers

from accel_pipelines import AccelerationWarning, UnsupportedError, optimize, pipeline
from accel_pipelines.dropin.hf.compat import CACHE_FIELD
from accel_pipelines.engine.decode_state import DecodeState
from accel_pipelines.engine.engine import Engine
from tests.tiny_decoders import EACH_ONCE, FAMILIES, prompts, those_installed

TEXTS = prompts(5)
pytestmark = pytest.mark.filterwarnings("error::accel_pipelines.AccelerationWarning")


def assert_close(found, expected):
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=0)


def batch_of(tokenizer, side="left"):
    return dict(tokenizer(TEXTS, padding=True, padding_side=side, return_tensors="pt"))


def with_positions(batch):
    return batch | {"position_ids": (batch["attention_mask"].cumsum(1) - 1).clamp(min=0)}


@pytest.fixture
def frozen(load):
    """So that no call needs gradients."""

    def frozen(family):
        model, tokenizer = load(family)
        return model.requires_grad_(False), tokenizer

    return frozen


def with_head(model, head):
    """The same decoder, in the class that `Auto{head}` gives."""
    config = copy.deepcopy(model.config)
    config.num_labels = 3
    torch.manual_seed(0)
    other = getattr(transformers, f"Auto{head}").from_config(config, attn_implementation="eager")
    [own, new] = (
        next((c for c in each.children() if hasattr(c, "can_generate")), each)
        for each in (model, other)
    )
    (other if head == "Model" else new).load_state_dict(own.state_dict())
    return other.eval().requires_grad_(False)


@pytest.mark.parametrize("family", FAMILIES)
def test_logits_and_loss_are_the_models(family, frozen):
    model, tokenizer = frozen(family)
    fast = optimize(model, fallback=False)
    for batch in with_positions(batch_of(tokenizer)), batch_of(tokenizer, "right"):
        real = batch["attention_mask"].bool()
        labels = batch["input_ids"].masked_fill(~(real & real.roll(1, 1)), -100)
        found, expected = (each(**batch, labels=labels) for each in (fast, model))
        assert type(found) is type(expected) and found.keys() >= expected.keys()
        assert_close(found.logits[real], expected.logits[real])
        assert_close(found.loss, expected.loss)
        alone = [model(**tokenizer(text, return_tensors="pt")).logits[0, -1] for text in TEXTS]
        assert_close(found.logits[:, -1], torch.stack(alone))
    assert fast.acceleration.used == "engine" and not fast.acceleration.notes


@pytest.mark.parametrize("accelerator", ["auto", "torchscript"])
def test_the_ways_to_call_it(accelerator, frozen):
    model, tokenizer = frozen("llama")
    fast, batch = optimize(model, accelerator, fallback=False), batch_of(tokenizer)
    tokens, mask = batch.values()
    last = tokens.shape[1] - 1
    for keep in 1, torch.tensor([last, last - 1]):
        found, expected = (each(**batch, logits_to_keep=keep).logits for each in (fast, model))
        assert_close(found, expected)
    assert not fast(tokens, mask.bool()).logits[mask == 0].any()
    assert_close(fast(tokens.int()).logits, model(tokens).logits)  # as lm-eval pads
    shifted = {"position_ids": torch.arange(7, last + 8)[None]}
    assert_close(fast(tokens, **shifted).logits, model(tokens, **shifted).logits)
    plain = {"labels": tokens, "return_dict": False, "use_cache": False}
    with torch.inference_mode():
        assert_close(fast(tokens, **plain), model(tokens, **plain))
    assert fast.acceleration.used == accelerator.replace("auto", "engine")
    assert not fast.acceleration.notes


@pytest.mark.parametrize(
    ("family", "precision"),
    [("llama", "int8"), *((each, "float32") for each in those_installed("llama", "qwen35_moe"))],
)
def test_a_row_does_not_depend_on_its_batch(family, precision, frozen, monkeypatch):
    model, _ = frozen(family)
    fast, draw = optimize(model, precision=precision), random.Random(0)
    stem = draw.choices(range(300), k=230)
    rows = [
        stem[: draw.choice([0, 9, 200, 230])] + draw.choices(range(3), k=n) for n in range(1, 9)
    ]
    rows += [rows[3], stem[:1], stem[:205], stem]
    tokens, mask = (
        torch.nn.utils.rnn.pad_sequence(each, True, padding_side="left")
        for each in ([*map(torch.tensor, rows)], [torch.ones(len(row)) for row in rows])
    )
    whole = fast(tokens, mask).logits
    for row, logits in zip(rows, whole, strict=True):
        assert fast(torch.tensor([row])).logits[0].equal(logits[-len(row) :])
    error = (whole - model(tokens, mask).logits)[mask.bool()].abs()
    assert error.max() < 1e-4 if precision == "float32" else 1e-4 < error.mean() < 0.1

    engine, add, added = fast.forward.runner.serving({}).engine, DecodeState.add, []
    monkeypatch.setattr(DecodeState, "add", lambda *call: added.append(call[1]) or add(*call))
    small = {"decoder_cache_bytes": 0, "fewest_decoder_slots": 300, "scored_tokens": 7}
    few = Engine(engine.model, 1, config=replace(engine.config, most_rows=3, **small))
    vars(engine).update(vars(few))
    assert fast(tokens, mask).logits.equal(whole) and max(map(len, added)) == 3


def test_a_shared_prefix_is_read_once(frozen, monkeypatch):
    fast, decode, read = optimize(frozen("llama")[0]), DecodeState._decode, []
    monkeypatch.setattr(
        DecodeState, "_decode", lambda *call: read.append(call[1].shape[1]) or decode(*call)
    )
    fast(torch.tensor([[*range(50), 60 + row, 7] for row in range(6)]))
    assert sum(read) == 50 + 6 * 2


def _holed(batch):
    batch["attention_mask"][:, -2] = 0
    return batch


UNSERVED = {
    "output_hidden_states": lambda batch, _: batch | {"output_hidden_states": True},
    "output_attentions": lambda batch, _: batch | {"output_attentions": True},
    "use_cache": lambda batch, _: batch | {"use_cache": True},
    "inputs_embeds": lambda batch, model: {
        "inputs_embeds": model.get_input_embeddings()(batch["input_ids"])
    },
    "masks other": lambda batch, _: _holed(batch),
    "loss at padded": lambda batch, _: (
        batch | {"labels": batch["input_ids"].masked_fill(batch["attention_mask"] == 0, -100)}
    ),
    "start again": lambda batch, _: {
        "input_ids": batch["input_ids"][:1, -6:],
        "position_ids": torch.tensor([[0, 1, 2, 0, 1, 2]]),
    },
}


@pytest.mark.parametrize("reason", UNSERVED)
def test_what_the_engine_lacks_runs_on_the_models_own_modules(reason, frozen):
    model, tokenizer = frozen("llama")
    fast, inputs = optimize(model), UNSERVED[reason](batch_of(tokenizer), model)
    with pytest.warns(AccelerationWarning, match=reason):
        found, expected = fast(**inputs), model(**inputs)
    assert found.keys() == expected.keys() and found.logits.equal(expected.logits)
    assert fast.acceleration.used == "none"
    fast(**batch_of(tokenizer))
    assert fast.acceleration.used == "engine"
    with pytest.raises(UnsupportedError, match=reason):
        optimize(model, "engine", fallback=False)(**inputs)


def test_learned_positions_and_bad_inputs(frozen):
    model, tokenizer = frozen("gpt2")
    fast, batch = optimize(model), batch_of(tokenizer)
    types = {"input_ids": batch["input_ids"], "token_type_ids": 0 * batch["input_ids"]}
    for reason, inputs in ("pass position_ids", batch), ("token_type_ids", types):
        with pytest.warns(AccelerationWarning, match=reason):
            assert fast(**inputs).logits.equal(model(**inputs).logits)
    for tokens in [1] * 301, [10**6], [-1]:
        with pytest.warns(AccelerationWarning), pytest.raises(IndexError):
            optimize(model)(torch.tensor([tokens]))


@pytest.mark.parametrize("family", those_installed("ministral3"))
def test_queries_that_grow_with_their_position(family, frozen):
    model, _ = frozen(family)
    fast, tokens, mask = optimize(model), torch.arange(90)[None], (torch.arange(90) > 9)[None]
    assert_close(fast(tokens).logits, model(tokens).logits)
    with pytest.warns(AccelerationWarning, match="pass position_ids"):
        assert fast(tokens, mask).logits.equal(model(tokens, mask).logits)


@pytest.mark.parametrize("family", those_installed("llama", "gemma3_multimodal", "gpt2", "qwen35"))
def test_a_cache_is_there_for_who_reads_it(family, frozen):
    model, tokenizer = frozen(family)
    fast, tokens = optimize(model), batch_of(tokenizer)["input_ids"]
    expected, given = model(tokens).logits[:, -1:], tokens[:, :-1].clone()
    caches = [fast(given)[CACHE_FIELD] for _ in range(5)]
    given.zero_()
    assert repr(caches[0]) and not fast.acceleration.notes
    assert caches[0].get_seq_length() == given.shape[1]
    with pytest.warns(AccelerationWarning, match=CACHE_FIELD):
        for cache in *caches[:2], copy.deepcopy(caches[2]), pickle.loads(pickle.dumps(caches[3])):
            assert_close(fast(tokens[:, -1:], **{CACHE_FIELD: cache}).logits, expected)
            assert type(cache) is transformers.DynamicCache
    model.get_input_embeddings().weight.data.neg_()
    with pytest.raises(RuntimeError, match="has changed"):
        len(caches[4])


def test_gradients_training_and_changed_weights(load):
    model, tokenizer = load("llama")
    fast, tokens = optimize(model), batch_of(tokenizer)["input_ids"]
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    with pytest.warns(AccelerationWarning, match="gradients"):
        (before := fast(tokens, labels=tokens).loss).backward()
    fast.train()(tokens, labels=tokens).loss.backward()
    assert fast.acceleration.used == "none"
    optimizer.step()
    with torch.no_grad():
        assert_close(
            after := fast.eval()(tokens, labels=tokens).loss, model(tokens, labels=tokens).loss
        )
        assert after < before and fast.acceleration.used == "engine"
        model.lm_head.weight.data.numpy()[:9] = 1
        assert_close(fast(tokens).logits, model(tokens).logits)
        assert_close(pickle.loads(pickle.dumps(fast))(tokens).logits, model(tokens).logits)
        fast.model.layers[0].register_forward_hook(lambda *_: None)
        with pytest.warns(AccelerationWarning, match="hook"):
            assert fast(tokens).logits.equal(model(tokens).logits)


def test_threads(frozen):
    model, tokenizer = frozen("llama")
    fast, inputs = optimize(model), [tokenizer(text, return_tensors="pt") for text in TEXTS * 4]
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda each: fast(**each).logits, inputs))
    assert all(own.equal(fast(**each).logits) for own, each in zip(found, inputs, strict=True))


def test_a_generate_that_falls_back_keeps_the_models_own_forward(frozen):
    model, tokenizer = frozen("llama")
    pipe = pipeline("text-generation", optimize(model), tokenizer=tokenizer)
    with pytest.warns(AccelerationWarning, match="typical_p"):
        pipe("far", typical_p=0.5, max_new_tokens=3)
    assert len(pipe.acceleration.notes) == 1


@pytest.mark.parametrize("task", ["CAUSAL_LM", "SEQ_CLS"])
def test_adapters(task, frozen):
    model, tokenizer = frozen("llama")
    model = model if task == "CAUSAL_LM" else with_head(model, "ModelForSequenceClassification")
    config = peft.LoraConfig(task_type=task, init_lora_weights=False)
    adapted, tokens = peft.get_peft_model(model, config).eval(), batch_of(tokenizer)["input_ids"]
    for name, weight in adapted.requires_grad_(False).named_parameters():
        weight.mul_(2 if "modules_to_save" in name else 1)
    fast = optimize(adapted, fallback=False)
    assert_close(fast(tokens).logits, adapted(tokens).logits)
    assert fast.acceleration.used == "engine"


@pytest.mark.parametrize("family", EACH_ONCE)
def test_the_bare_decoder(family, frozen):
    model, tokenizer = frozen(family)
    bare, batch = with_head(model, "Model"), batch_of(tokenizer, "right")
    fast, real = optimize(bare, fallback=False), batch["attention_mask"].bool()
    found, expected = fast(**batch), bare(**batch)
    assert found.keys() >= expected.keys() and fast.acceleration.used == "engine"
    assert_close(found.last_hidden_state[real], expected.last_hidden_state[real])
    assert_close(found[1].layers[1].keys, bare(**batch, use_cache=True)[1].layers[1].keys)


@pytest.mark.parametrize("family", those_installed("llama", "gemma3_multimodal", "gpt2", "qwen35"))
def test_a_classifier(family, frozen):
    model, tokenizer = frozen(family)
    model = with_head(model, "ModelForSequenceClassification")
    model.config.get_text_config().pad_token_id = tokenizer.pad_token_id
    fast, labels = optimize(model, fallback=False), torch.arange(len(TEXTS)) % 3
    for batch in with_positions(batch_of(tokenizer)), batch_of(tokenizer, "right"):
        found, expected = (each(**batch, labels=labels) for each in (fast, model))
        assert_close((found.loss, found.logits), (expected.loss, expected.logits))
    assert fast.acceleration.used == "engine"


@pytest.mark.parametrize(
    ("task", "head", "options"),
    [
        ("text-classification", "ModelForSequenceClassification", {"top_k": None}),
        ("token-classification", "ModelForTokenClassification", {}),
        ("feature-extraction", "Model", {}),
    ],
)
def test_pipelines(task, head, options, frozen, monkeypatch):
    model, tokenizer = frozen("llama")
    model, read, batches = with_head(model, head), Engine.hidden_states, []
    monkeypatch.setattr(Engine, "hidden_states", lambda *call: batches.append(call) or read(*call))
    ours, stock = (
        build(task, model, tokenizer=tokenizer, **options)
        for build in (pipeline, transformers.pipeline)
    )
    for found, expected in zip(ours(TEXTS), stock(TEXTS), strict=True):
        if task == "feature-extraction":
            assert_close(torch.tensor(found), torch.tensor(expected))
        else:
            assert found == [pytest.approx(each, abs=1e-4) for each in expected]
    assert ours.acceleration.used == "engine" and 0 < len(batches) < len(TEXTS)


def test_a_pad_token_beyond_the_vocabulary_pads_nothing(frozen):
    model, tokenizer = frozen("llama")
    model = with_head(model, "ModelForSequenceClassification")
    model.config.pad_token_id = -1
    pipe = pipeline("text-classification", model, tokenizer=tokenizer)
    assert pipe(TEXTS) == [pytest.approx(pipe(text)[0]) for text in TEXTS]


def test_dynamic_rotary_positions_beyond_their_reach(frozen):
    config = frozen("llama")[0].config.to_dict()
    config.pop("rope_parameters", None)
    config |= {
        "rope_scaling": {"rope_type": "dynamic", "factor": 2.0},
        "max_position_embeddings": 9,
    }
    model = transformers.LlamaForCausalLM(transformers.LlamaConfig(**config))
    fast, tokens = optimize(model.eval().requires_grad_(False)), torch.arange(10)[None]
    assert_close(fast(tokens[:, :9]).logits, model(tokens[:, :9]).logits)
    with pytest.warns(AccelerationWarning, match="more than 9 positions"):
        assert_close(fast(tokens).logits, model(tokens).logits)


def test_bfloat16_weights(frozen):
    model, tokenizer = frozen("llama")
    tokens, narrow = batch_of(tokenizer)["input_ids"], model.bfloat16()
    assert_close(optimize(narrow)(tokens).logits, copy.deepcopy(narrow).float()(tokens).logits)
    classifier = with_head(narrow, "ModelForSequenceClassification").bfloat16()
    found, expected = (each(tokens).logits for each in (optimize(classifier), classifier))
    torch.testing.assert_close(found, expected, atol=0.1, rtol=0)
