"""`optimize`, and the accelerators that trace or compile."""

import copy
import pickle
import warnings
from functools import partial

import peft
import pytest
import torch
import transformers

from accel_pipelines import AccelerationWarning, UnsupportedError, optimize, pipeline
from tests.answers import TEXTS, assert_stock_answers

CLASSIFY = "text-classification"


@pytest.fixture
def classifier(head_of):
    """(model, batch)"""
    stock = transformers.pipeline(CLASSIFY, head_of(CLASSIFY, "bert"))
    return stock.model, stock.tokenizer(TEXTS, padding=True, return_tensors="pt")


@pytest.mark.parametrize("accelerator", ["auto", "torchscript", "bettertransformer", "none"])
def test_an_encoder_in_ones_own_loop(accelerator, classifier):
    model, batch = classifier
    fast = optimize(model, accelerator, fallback=False)
    assert type(fast) is type(model)
    assert fast.acceleration.used == accelerator.replace("auto", "bettertransformer")
    with torch.no_grad():
        torch.testing.assert_close(fast(**batch).logits, model(**batch).logits, atol=1e-4, rtol=0)
        tokens = batch["input_ids"][:1]
        torch.testing.assert_close(fast(tokens).logits, model(tokens).logits, atol=1e-4, rtol=0)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert fast(**batch).logits.requires_grad and fast(**batch)
    told = ["gradients" in str(each.message) for each in caught]
    assert told == ["gradients" in note for note in fast.acceleration.notes]
    assert told == [True] * (accelerator != "none") and fast.acceleration.used == "none"
    with torch.no_grad():
        fast(**batch)
    assert fast.acceleration.used == accelerator.replace("auto", "bettertransformer")


def test_generate_in_training_mode_says_that_it_is_slow(load):
    model, tokenizer = load("t5")
    batch = tokenizer(TEXTS, padding=True, return_tensors="pt")
    fast = optimize(model, precision="int8", fallback=False).train()
    with pytest.warns(AccelerationWarning, match="training mode"):
        assert fast.generate(**batch, max_length=9).equal(model.generate(**batch, max_length=9))
    assert (fast.acceleration.used, fast.acceleration.precision) == ("none", "float32")
    fast.eval().generate(**batch, max_length=9)
    assert (fast.acceleration.used, fast.acceleration.precision) == ("engine", "int8")


@pytest.mark.parametrize("model_type", ["albert", "deberta"])
def test_an_encoder_without_fused_layers_says_so(model_type, head_of):
    tokenizer = transformers.AutoTokenizer.from_pretrained(head_of(CLASSIFY, "bert"))
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2}
    config = transformers.AutoConfig.for_model(
        model_type, vocab_size=len(tokenizer), num_hidden_layers=1, **sizes
    )
    model = transformers.AutoModelForSequenceClassification.from_config(config).eval()
    report = pipeline(CLASSIFY, model, tokenizer=tokenizer).acceleration
    assert report.used == "none" and "no fused layers" in report.notes[0]
    for build in optimize, partial(pipeline, CLASSIFY, tokenizer=tokenizer):
        with pytest.warns(AccelerationWarning, match="no fused layers"):
            assert build(model, fallback=False).acceleration == report


def test_text_generation_with_another_family_only_warns(head_of):
    with pytest.warns(AccelerationWarning, match="does not run OPT"):
        pipeline("text-generation", head_of("text-generation", "opt"), fallback=False)


def test_dtype_is_the_precision(classifier):
    model, _ = classifier
    for dtype in torch.bfloat16, "bfloat16":
        assert optimize(model, dtype=dtype).acceleration.precision == "bfloat16"
    assert model.dtype == torch.float32
    with pytest.raises(ValueError, match="conflicts"):
        optimize(model, dtype=torch.bfloat16, precision="int8")


@pytest.mark.filterwarnings("ignore:.*forward hook")
@pytest.mark.parametrize("part", ["", "decoder", "hooked"])
def test_converting_it_leaves_the_callers_model_alone(part, load):
    model, tokenizer = load("t5")
    if part == "hooked":
        model.lm_head.register_forward_hook(lambda *_: None)
    fast, weights = optimize(model).to("cpu"), copy.deepcopy(model.state_dict())
    assert fast.shared.weight is model.shared.weight  # So the caller's optimizer still trains it.
    fast.get_submodule(part.replace("hooked", "")).to(torch.bfloat16)
    torch.testing.assert_close(model.state_dict(), weights, rtol=0, atol=0)
    assert fast.decoder.embed_tokens.weight is fast.lm_head.weight
    fast.bfloat16().generate(**tokenizer("far", return_tensors="pt"), max_length=4)
    assert model.dtype == torch.float32
    assert part == "hooked" or fast.acceleration.precision == "bfloat16"


def test_a_module_that_holds_a_model(classifier):
    class Holder(torch.nn.Module):
        def __init__(self, model):
            super().__init__()
            self.inner, self.head = torch.nn.ModuleList([model]), torch.nn.Linear(3, 2)

        def forward(self, batch):
            return self.head(self.inner[0](**batch).logits)

    model, batch = classifier
    holder = Holder(model).eval()
    fast = optimize(holder, fallback=False)
    with torch.no_grad():
        torch.testing.assert_close(fast(batch), holder(batch), atol=1e-4, rtol=0)
    assert fast.acceleration.used == "bettertransformer" and "forward" not in vars(model)
    with pytest.warns(AccelerationWarning, match="gradients"):
        fast(batch)
    assert fast.acceleration.used == "none"
    assert fast.double().head.weight.dtype != holder.head.weight.dtype == model.dtype


@pytest.mark.parametrize("accelerator", ["auto", "torchscript"])
def test_outputs_that_the_accelerator_lacks_fall_back_aloud(accelerator, classifier):
    model, batch = classifier
    with torch.no_grad(), pytest.warns(AccelerationWarning, match="output_hidden_states"):
        found = optimize(model, accelerator)(**batch, output_hidden_states=True)
        expected = model(**batch, output_hidden_states=True)
    torch.testing.assert_close(found.hidden_states, expected.hidden_states)


@pytest.mark.parametrize("family", ["t5", "marian"])
@pytest.mark.parametrize("options", [{}, {"num_beams": 3, "num_return_sequences": 2}], ids=str)
def test_generate_runs_on_the_engine(family, options, load, monkeypatch):
    model, tokenizer = load(family)
    batch = tokenizer(TEXTS, padding=True, return_tensors="pt")
    expected, fast = model.generate(**batch, **options), optimize(model, fallback=False)
    monkeypatch.setattr(type(model), "forward", None)
    assert fast.generate(**batch, **options).equal(expected)


def test_generate_with_other_options_falls_back_aloud(load):
    model, tokenizer = load("t5")
    batch = tokenizer(TEXTS, padding=True, return_tensors="pt")
    with pytest.warns(AccelerationWarning, match="output_hidden_states"):
        options = {"return_dict_in_generate": True, "output_hidden_states": True}
        found = optimize(model).generate(**batch, **options)
    assert found.sequences.equal(model.generate(**batch)) and found.decoder_hidden_states


@pytest.mark.parametrize(
    ("accelerator", "options"),
    [("auto", None), ("torchscript", None), ("compile", {"backend": "eager"})],
)
def test_with_an_optimizer_it_trains_and_then_answers_anew(accelerator, options, classifier):
    model, batch = classifier
    labels = torch.arange(len(TEXTS)) % 3
    optimizer = torch.optim.AdamW(model.parameters(), 1e-2)
    fast, optimizer = optimize(model, accelerator, optimizer, accelerator_options=options)
    with torch.no_grad():
        before = model(**batch, labels=labels).loss
    for _ in range(8):
        fast(**batch, labels=labels).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    with torch.no_grad():
        assert model(**batch, labels=labels).loss < before
        found = fast.eval()(**batch).logits
        torch.testing.assert_close(found, model(**batch).logits, atol=1e-4, rtol=0)


def test_it_takes_only_models():
    with pytest.raises(TypeError, match="loaded transformers model"):
        optimize("google-t5/t5-small")


def test_a_trace_that_holds_at_one_shape_only_is_not_trusted(head_of):
    class ByLength(transformers.BertForSequenceClassification):
        def forward(self, input_ids, attention_mask=None, token_type_ids=None):
            output = super().forward(input_ids, attention_mask, token_type_ids)
            output["logits"] = output.logits * (1 + len(attention_mask.T) // 100 + len(input_ids))
            return output

    folder = head_of(CLASSIFY, "bert")
    with pytest.raises(UnsupportedError, match="differ from the model's at another shape"):
        optimize(ByLength.from_pretrained(folder), "torchscript", fallback=False)


def test_compile_makes_no_graph_for_each_length(head_of):
    graphs = []

    @torch._dynamo.register_backend
    def counting(graph, inputs):
        graphs.append(graph)
        return graph.forward

    folder = head_of(CLASSIFY, "bert")
    pipe = pipeline(
        CLASSIFY, folder, accelerator="compile", accelerator_options={"backend": "counting"}
    )
    assert_stock_answers(pipe, transformers.pipeline(CLASSIFY, folder), CLASSIFY)
    warm = len(graphs)
    for count in range(1, 25):
        pipe(["far " * count] * (1 + count % 3) + ["blue"] * (count % 2))
    assert 0 < warm == len(graphs) <= 3


@pytest.mark.parametrize("options", [{"backend": "inductr"}, {"mode": "fastest"}], ids=str)
def test_compile_passes_its_options_on(options, head_of):
    with pytest.raises(ValueError, match=next(iter(options.values()))):
        pipeline(
            CLASSIFY, head_of(CLASSIFY, "bert"), accelerator="compile", accelerator_options=options
        )


@pytest.mark.parametrize(
    ("accelerator", "version", "cause"),
    [
        ("ipex", None, r'not installed.*pip install "accel-pipelines\[ipex\]"'),
        ("ipex", "2.1.0", r'2.1.0 does not work with torch.*"accel-pipelines\[ipex\]"'),
        ("ort", None, r'not installed.*pip install "accel-pipelines\[onnxruntime\]"'),
    ],
)
def test_a_missing_extra_is_never_imported(
    accelerator, version, cause, folder_of, monkeypatch, tmp_path
):
    (tmp_path / "intel_extension_for_pytorch.py").write_text("raise SystemExit")
    monkeypatch.syspath_prepend(tmp_path)
    for module in "ipex", "onnx.library":
        target = f"accel_pipelines.dropin.accelerators.{module}.installed_version"
        monkeypatch.setattr(target, lambda *names: version)
    with pytest.warns(AccelerationWarning, match=cause) as caught:
        pipe = pipeline("summarization", folder_of("t5"), accelerator=accelerator)
        pipe(TEXTS)
    assert [each.category for each in caught].count(AccelerationWarning) == 1
    assert (pipe.acceleration.requested, pipe.acceleration.used) == (accelerator, "engine")
    with pytest.raises(UnsupportedError, match=cause):
        pipeline("summarization", folder_of("t5"), accelerator=accelerator, fallback=False)


@pytest.mark.parametrize("passed", [False, True])
def test_an_optimizer_still_trains_it_after_a_conversion(passed, classifier):
    model, batch = classifier
    optimizer = torch.optim.SGD(model.parameters(), 1.0)
    fast = optimize(model, optimizer=optimizer)[0] if passed else optimize(model).train()
    with pytest.warns(UserWarning, match="converted too"):
        before = fast.double().classifier.bias.clone()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", AccelerationWarning)
        fast(**batch).logits.sum().backward()
    optimizer.step()
    assert not fast.classifier.bias.equal(before)


def test_copies_of_it_and_of_its_parts(classifier):
    model, batch = classifier
    fast = optimize(model)
    assert len(pickle.dumps(fast.classifier)) < 2 * len(pickle.dumps(model.classifier))
    for twin in copy.deepcopy(fast), pickle.loads(pickle.dumps(fast)):
        with torch.no_grad():
            assert twin(**batch).logits.equal(fast(**batch).logits)
        assert twin.double().dtype != fast.dtype == model.dtype


def test_forward_beside_generate_says_that_it_is_slow(load):
    model, tokenizer = load("t5")
    tokens = tokenizer("far", return_tensors="pt").input_ids
    fast = optimize(model, precision="int8", fallback=False)
    with pytest.warns(AccelerationWarning, match="only generate"):
        assert fast(tokens, labels=tokens).loss == model(tokens, labels=tokens).loss
    assert (fast.acceleration.used, fast.acceleration.precision) == ("none", "float32")


def test_an_adapted_model_takes_inputs_by_position(classifier):
    model, batch = classifier
    adapted = peft.get_peft_model(model, peft.LoraConfig(init_lora_weights=False)).eval()
    with torch.no_grad():
        found, expected = (each(batch["input_ids"]).logits for each in (optimize(adapted), adapted))
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=0)
