"""`BetterTransformer.transform` and `reverse`."""

import copy
import pickle

import pytest
import torch
import transformers

from accel_pipelines import BetterTransformer, UnsupportedError
from tests.answers import TEXTS, assert_stock_answers
from tests.tiny_heads import AUTO_CLASSES, ENCODERS

CLASSIFY = "text-classification"


def load(folder, task, **options):
    return getattr(transformers, AUTO_CLASSES[task]).from_pretrained(folder, **options)


def batch_for(folder):
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    return tokenizer(TEXTS, padding=True, return_tensors="pt")


def operators_in(run):
    with torch.profiler.profile() as profile:
        run()
    return {event.name for event in profile.events()}


@pytest.mark.parametrize(
    ("task", "model_type"),
    [*((CLASSIFY, each) for each in ENCODERS), ("image-classification", "vit")],
)
def test_a_transformed_model_works_in_a_stock_pipeline(task, model_type, head_of):
    stock, pipe = (
        transformers.pipeline(task, head_of(task, model_type), batch_size=n) for n in (1, 4)
    )
    assert BetterTransformer.transform(pipe.model) is pipe.model
    first = next(part for part in pipe.model.modules() if isinstance(part, torch.nn.ModuleList))[0]
    calls = []
    object.__setattr__(first, "_call_impl", lambda *_, **__: calls.append(None))
    assert_stock_answers(pipe, stock, task)
    assert not calls


def test_padding_costs_nothing(head_of, monkeypatch):
    from accel_pipelines.kernels.cpu.fused_stack import FusedStack

    folder, rows = head_of(CLASSIFY, "bert"), []
    model, batch = BetterTransformer.transform(load(folder, CLASSIFY)), batch_for(folder)

    def counting(method):
        return lambda self, x, *rest, **more: rows.append(len(x)) or method(self, x, *rest, **more)

    monkeypatch.setattr(FusedStack, "forward", counting(FusedStack.forward))
    with torch.no_grad():
        model(**batch)
    real = batch["attention_mask"].sum()
    assert real < batch["input_ids"].numel()
    assert rows == [real]


@pytest.mark.parametrize(("task", "model_type"), [(CLASSIFY, "bert"), ("text-generation", "gpt2")])
@pytest.mark.parametrize("reverse", [True, False])
def test_train_reverse_save_and_reload(task, model_type, reverse, head_of, tmp_path):
    folder = head_of(task, model_type)
    model, batch = load(folder, task, attn_implementation="eager"), batch_for(folder)
    real = batch["attention_mask"].bool() if model_type == "gpt2" else slice(None)
    labels = batch["input_ids"] if model_type == "gpt2" else torch.arange(len(TEXTS)) % 3
    with torch.no_grad():
        untrained = model(**batch).logits[real]
        model = BetterTransformer.transform(model)
        torch.testing.assert_close(model(**batch).logits[real], untrained, atol=1e-4, rtol=0)

    optimizer = torch.optim.AdamW(model.train().parameters(), 1e-2)
    for _ in range(3):
        model(**batch, labels=labels).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    with torch.no_grad():
        trained = model.eval()(**batch).logits[real]
        (BetterTransformer.reverse(model) if reverse else model).save_pretrained(tmp_path)
        reloaded, report = load(tmp_path, task, output_loading_info=True)
        torch.testing.assert_close(reloaded(**batch).logits[real], trained, atol=1e-4, rtol=0)
    assert (trained - untrained).abs().max() > 0.1
    assert not report["missing_keys"] and not report["unexpected_keys"]
    if reverse:
        assert not any("forward" in vars(module) for module in model.modules())
        assert model.config._attn_implementation == "eager"


@pytest.mark.parametrize("model_type", ["gpt2", "llama"])
def test_a_decoder_trains_with_fused_attention(model_type, head_of):
    folder = head_of("text-generation", model_type)
    model = load(folder, "text-generation", attn_implementation="eager").train()
    tokens, fused = batch_for(folder)["input_ids"], "aten::scaled_dot_product_attention"
    better = BetterTransformer.transform(model, keep_original_model=True)
    assert fused in operators_in(lambda: better(tokens, labels=tokens).loss.backward())
    assert fused not in operators_in(lambda: model(tokens, labels=tokens).loss.backward())


def test_other_calls_copies_and_pickles_get_the_models_answers(head_of):
    folder = head_of("feature-extraction", "bert")
    plain, batch = load(folder, "feature-extraction"), batch_for(folder)
    model = BetterTransformer.transform(plain, keep_original_model=True)
    assert model(**batch).pooler_output.requires_grad
    copies = copy.deepcopy(model), pickle.loads(pickle.dumps(model))
    with torch.no_grad():
        expected = plain(**batch, output_hidden_states=True)
        found = model(**batch, output_hidden_states=True)
        torch.testing.assert_close(found.hidden_states, expected.hidden_states)
        for other in copies:
            _, pooled = other(batch["input_ids"], batch["attention_mask"], return_dict=False)
            torch.testing.assert_close(pooled, expected.pooler_output, atol=1e-4, rtol=0)


def test_an_unsupported_model_gets_the_list(head_of):
    with pytest.raises(UnsupportedError, match=r"Albert.*DistilBERT.*gpt2"):
        BetterTransformer.transform(load(head_of(CLASSIFY, "albert"), CLASSIFY))
