"""`pipeline`'s arguments, the report, and falling back."""

import copy
import gc
import inspect
import pickle
import shutil
import warnings

import peft
import pytest
import torch
import transformers

from accel_pipelines import AccelerationWarning, UnsupportedError, pipeline
from tests.reference import assert_matches_generate, generated_text, texts_of
from tests.tiny import sentences

TASK = "text2text-generation"
TEXTS = sentences(5)
SHORT = {"num_beams": 2, "max_new_tokens": 12}


def expected(model, tokenizer, **options):
    return [generated_text(model, tokenizer, text, **SHORT, **options) for text in TEXTS]


def count_models():
    gc.collect()
    return sum(
        type(each) is transformers.MBartForConditionalGeneration for each in gc.get_objects()
    )


@pytest.fixture
def classifier(head_of):
    return head_of("text-classification", "distilbert")


def test_the_engine_does_the_work_and_the_report_says_so(folder_of, monkeypatch):
    pipe = pipeline(TASK, folder_of("t5"))
    assert isinstance(pipe, transformers.Pipeline)
    assert vars(pipe.acceleration) == {
        "requested": "auto", "used": "engine", "precision": "float32", "device": "cpu",
        "notes": (), "shortlist": None, "compiled_shapes": (),
    }  # fmt: skip
    monkeypatch.setattr(transformers.T5ForConditionalGeneration, "forward", None)
    assert pipe("far", **SHORT)[0]["generated_text"]
    named = pipeline(TASK, folder_of("t5"), accelerator="torchscript")
    plain, scripted = (each._runner._accelerated.run.__self__.model for each in (pipe, named))
    assert type(plain.encoder.stack).__name__ == type(plain.decoder.stack).__name__ == "PackedStack"
    for module in scripted.encoder.module, scripted.decoder.module:
        assert "accel_pipelines::layers" in str(module.inlined_graph)


def test_positions_are_those_of_the_installed_transformers(folder_of):
    given = {"task": TASK, "model": folder_of("t5"), "dtype": torch.bfloat16, "device": "cpu"}
    parameters = inspect.signature(transformers.pipeline).parameters
    names = list(parameters)[: list(parameters).index("dtype") + 1]
    pipe = pipeline(*(given.get(name, parameters[name].default) for name in names))
    assert pipe.acceleration.precision == "bfloat16"


def test_one_copy_of_the_weights_until_the_model_is_needed(folder_of, load):
    before = count_models()
    pipe = pipeline(TASK, folder_of("mbart"))
    found = texts_of(pipe(TEXTS, **SHORT))
    assert "float32" in f"{pipe!r}"
    assert pipe.dtype == torch.float32
    assert count_models() == before
    assert type(pipe.model) is transformers.MBartForConditionalGeneration
    assert count_models() == before + 1
    assert expected(pipe.model, pipe.tokenizer) == found


def test_weights_that_changed_on_disk_are_never_swapped_in(folder_of, tmp_path):
    folder = shutil.copytree(folder_of("t5"), tmp_path / "model")
    pipe = pipeline(TASK, folder)
    shutil.copy(f"{folder_of('flan')}/model.safetensors", folder)
    assert pipe("far", **SHORT)
    with pytest.raises(OSError, match="changed or removed"):
        _ = pipe.model


@pytest.mark.parametrize("precision", [None, "int8", "bfloat16"])
def test_a_callers_model_is_left_unchanged(precision, load, tmp_path):
    model, tokenizer = load("t5")
    model.train()
    weights, config = copy.deepcopy(model.state_dict()), model.config.to_dict()
    generation = model.generation_config.to_dict()
    pipe = pipeline("translation_en_to_de", model, tokenizer=tokenizer, precision=precision)
    pipe("far", max_length=9)
    with pytest.warns(AccelerationWarning):
        pipe("far", max_length=9, max_time=60.0)
    pipe.export(tmp_path)
    assert pipe.model is model
    assert all(module.training for module in model.modules())
    assert (model.config.to_dict(), model.generation_config.to_dict()) == (config, generation)
    torch.testing.assert_close(model.state_dict(), weights, rtol=0, atol=0)


@pytest.mark.parametrize("change", ["in place", "through data", "replace"])
def test_later_changes_to_the_model_are_followed(change, folder_of, load):
    pipe = pipeline(TASK, folder_of("bart"), fallback=False)
    before = texts_of(pipe(TEXTS, **SHORT))
    model = load("bart")[0] if change == "replace" else pipe.model
    weight = model.model.decoder.layers[0].encoder_attn.out_proj.weight
    with torch.no_grad():
        (weight.data if change == "through data" else weight).mul_(-1)
    if change == "replace":
        pipe.model = model
    assert texts_of(pipe(TEXTS, **SHORT)) == expected(model, pipe.tokenizer) != before


def with_adapter(model):
    config = peft.LoraConfig(
        task_type="SEQ_2_SEQ_LM", init_lora_weights=False, lora_alpha=40, use_dora=True
    )
    return peft.get_peft_model(model, config).eval()


def with_hook(model):
    model.model.encoder.layers[1].fc2.register_forward_hook(lambda module, inputs, y: -9 * y)
    return model


def with_other_activation(model):
    model.model.decoder.layers[0].activation_fn = torch.nn.Softsign()
    model.model.decoder.layers[1].activation_fn = torch.nn.Softplus(0.1)
    return model


def with_patched_forward(model):
    model.model.encoder.layers[1].fc2.forward = lambda x: 9 * x[..., :40]
    return model


@pytest.mark.parametrize(
    "customize", [with_adapter, with_hook, with_other_activation, with_patched_forward]
)
def test_a_customized_model_falls_back_with_one_warning(customize, load):
    model, tokenizer = load("bart")
    plain = expected(model, tokenizer)
    torch.manual_seed(0)
    model = customize(model)
    with pytest.warns(AccelerationWarning, match="slow way") as caught:
        pipe = pipeline(TASK, model, tokenizer=tokenizer, precision="int8")
        assert texts_of(pipe(TEXTS, **SHORT)) == expected(model, tokenizer) != plain
    assert [warning.category for warning in caught].count(AccelerationWarning) == 1
    assert (pipe.acceleration.used, pipe.acceleration.precision) == ("none", "float32")
    assert "not int8" in pipe.acceleration.notes[0]
    with pytest.raises(UnsupportedError):
        pipeline(TASK, model, tokenizer=tokenizer, fallback=False)


def test_a_hook_added_later_is_honoured(folder_of):
    pipe = pipeline(TASK, folder_of("bart"))
    with_hook(pipe.model)
    with pytest.warns(AccelerationWarning, match="hook"):
        assert texts_of(pipe(TEXTS, **SHORT)) == expected(pipe.model, pipe.tokenizer)
    assert pipe.acceleration.used == "none"


def test_another_family_falls_back(load):
    _, tokenizer = load("t5")
    config = transformers.UMT5Config(vocab_size=len(tokenizer), d_model=16, d_ff=16, num_layers=1)
    model = transformers.UMT5ForConditionalGeneration(config).eval()
    with pytest.warns(AccelerationWarning, match=": the engine cannot be used: .*UMT5"):
        pipe = pipeline(TASK, model, tokenizer=tokenizer)
    assert texts_of(pipe(TEXTS, **SHORT)) == expected(model, tokenizer)


@pytest.mark.parametrize(
    "option",
    [
        {"encoder_repetition_penalty": 1e-4},
        {"exponential_decay_length_penalty": (1, 3.0)},
    ],
    ids=lambda option: next(iter(option)),
)
def test_other_options_fall_back_with_one_warning(option, folder_of, load):
    pipe, name = pipeline(TASK, folder_of("bart")), next(iter(option))
    with pytest.warns(AccelerationWarning, match=name):
        found = texts_of(pipe(TEXTS, **SHORT, **option))
    assert found == expected(*load("bart"), **option) != texts_of(pipe(TEXTS, **SHORT))
    pipe(TEXTS, **SHORT, **option)  # A second warning would be an error.
    assert pipe.acceleration.notes == (f"fell back: the engine does not have {name}",)
    with pytest.raises(UnsupportedError, match=name):
        pipeline(TASK, folder_of("bart"), fallback=False)(TEXTS, **option)
    with pytest.warns(AccelerationWarning):
        assert pipeline(TASK, folder_of("bart"), **option).acceleration.used == "none"


def test_the_report_follows_the_last_call(folder_of, tmp_path):
    pipe = pipeline(TASK, folder_of("bart"), precision="int8")
    slow = {"encoder_repetition_penalty": 2.0}
    with pytest.warns(AccelerationWarning, match=": the engine does not have encoder_rep"):
        pipe("far", **SHORT, **slow)
    assert (pipe.acceleration.used, pipe.acceleration.precision) == ("none", "float32")
    pipe.export(tmp_path)
    assert pipeline(TASK, tmp_path).acceleration.precision == "int8"
    pipe("far", **SHORT)
    assert (pipe.acceleration.used, pipe.acceleration.precision) == ("engine", "int8")
    assert pickle.loads(pickle.dumps(pipe)).acceleration == pipe.acceleration

    with pytest.warns(AccelerationWarning, match="the engine accelerator does not have"):
        pipe = pipeline(TASK, folder_of("bart"), accelerator="engine", **slow)
    pipe("far", **SHORT, encoder_repetition_penalty=1.0)
    assert pipe.acceleration.used == "engine"


def test_only_scripted_modules_are_reported_as_torchscript(folder_of, classifier):
    def used(task, model, jit, **options):
        options |= {"accelerator": "torchscript", "accelerator_options": {"jit": jit}}
        return pipeline(task, model, **options).acceleration.used

    assert [used(TASK, folder_of("t5"), jit) for jit in (True, False)] == ["torchscript", "engine"]
    assert used("text-classification", classifier, False) == "none"
    assert used("text-classification", classifier, False, precision="int8") == "kernels"


@pytest.mark.parametrize("batch_size", [None, 3])
def test_accelerator_none_gives_generates_text_and_scores(batch_size, folder_of, load):
    pipe = pipeline(TASK, folder_of("marian"), accelerator="none", batch_size=batch_size)
    assert pipe.acceleration.used == "none"
    for options in [
        {"num_beams": 1},
        {"num_beams": 3, "num_return_sequences": 2},
        {"num_beams": 2, "forced_eos_token_id": None},
    ]:
        assert_matches_generate(pipe, load("marian")[0], TEXTS, max_length=7, **options)


@pytest.mark.parametrize(
    ("arguments", "precision"),
    [
        ({"dtype": torch.bfloat16}, "bfloat16"),
        ({"torch_dtype": "bfloat16", "precision": "bfloat16"}, "bfloat16"),
        ({"model_kwargs": {"dtype": torch.bfloat16}}, "bfloat16"),
        ({"dtype": "auto", "precision": "int8"}, "int8"),
        ({"accelerator": "none", "precision": "bfloat16"}, "bfloat16"),
    ],
)
def test_precision_follows_dtype(arguments, precision, folder_of):
    pipe, exact = pipeline(TASK, folder_of("t5"), **arguments), pipeline(TASK, folder_of("t5"))
    assert pipe.acceleration.precision == precision
    found, reference = (each("far", return_scores=True, **SHORT)[0] for each in (pipe, exact))
    assert 1e-5 < abs(found["score"] - reference["score"]) < 0.2


def test_float16_on_a_cpu(load, tmp_path):
    model, tokenizer = load("marian")
    model.half().save_pretrained(tmp_path)
    report = pipeline(TASK, tmp_path, tokenizer=tokenizer).acceleration
    assert (report.used, report.precision) == ("engine", "float32")
    assert "float16 needs a GPU" in report.notes[0]
    with pytest.warns(AccelerationWarning, match="float16"):
        report = pipeline(TASK, tmp_path, tokenizer=tokenizer, dtype=torch.float16).acceleration
    assert (report.used, report.precision) == ("none", "float16")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"accelerator": "torchscrpt"}, "Did you mean 'torchscript'"),
        ({"precision": "fp32"}, "The choices are: 'float32', 'bfloat16', 'int8'"),
        ({"acelerator": "auto"}, "Did you mean 'accelerator'"),
        ({"num_beam": 2}, "Did you mean 'num_beams'"),
        ({"src_lang": "en"}, "Unknown keyword 'src_lang'"),
        ({"accelerator_options": {"jti": False}}, "The choices are: 'jit'"),
        ({"accelerator_options": {"jit": "no"}}, "takes a bool"),
        ({"accelerator": "none", "accelerator_options": {"jit": False}}, "choices are: none"),
        ({"precision": "int8", "dtype": torch.bfloat16}, "conflicts with dtype"),
        ({"precision": "int8", "accelerator": "none"}, "needs an accelerator"),
        ({"precision": "float16", "device": "cpu"}, "needs a GPU"),
        ({"dtype": torch.int8}, "precision='int8'"),
        ({"threads": 0}, "threads must be"),
        ({"num_beams": 0}, "num_beams must be"),
        ({"framework": "jax"}, "framework='jax'"),
    ],
)
def test_mistakes_are_named_before_anything_loads(arguments, message):
    with pytest.raises(ValueError, match=message):
        pipeline(TASK, "/no/such/model", **arguments)


def test_the_wrong_kind_of_model(classifier, folder_of, load, tmp_path):
    loaded = transformers.AutoModelForSequenceClassification.from_pretrained(classifier)
    transformers.T5EncoderModel.from_pretrained(folder_of("t5")).save_pretrained(tmp_path)
    for model in classifier, loaded, tmp_path:
        with pytest.raises(ValueError, match="needs a sequence-to-sequence"):
            pipeline("translation", model, tokenizer=load("t5")[1])


def test_a_checkpoint_with_missing_weights_is_refused(load, tmp_path):
    model, tokenizer = load("bart")
    del model.model.decoder.layers[1]
    model.save_pretrained(tmp_path)
    with pytest.raises(ValueError, match=r"lacks \d+ of the weights"):
        pipeline(TASK, tmp_path, tokenizer=tokenizer)


def test_the_task_is_inferred(folder_of, load):
    assert pipeline(model=folder_of("marian")).task == "translation"
    assert pipeline(model=load("flan")[0]).task == TASK
    with pytest.warns(UserWarning, match="also has"):
        assert pipeline(model=folder_of("t5")).task == TASK
    with pytest.raises(ValueError, match="no default model"):
        pipeline("translation_en_to_sw")
    with pytest.raises(KeyError, match="translation_en_to_de"):
        pipeline("translation_en_de", folder_of("t5"))
    with pytest.raises(KeyError, match="Did you mean 'translation'"):
        pipeline("translaton", folder_of("t5"))


def test_other_tasks_go_to_transformers(tmp_path):
    config = transformers.Wav2Vec2Config(
        hidden_size=16, num_hidden_layers=1, num_attention_heads=2, conv_dim=[8] * 7
    )
    transformers.Wav2Vec2ForSequenceClassification(config).save_pretrained(tmp_path)
    transformers.Wav2Vec2FeatureExtractor().save_pretrained(tmp_path)
    task, sound = "audio-classification", torch.linspace(0, 900, 4000).sin().numpy()
    stock, pipe = transformers.pipeline(task, str(tmp_path)), pipeline(task, tmp_path)
    assert type(pipe) is type(stock)
    assert pipe(sound) == stock(sound)
    assert (pipe.acceleration.used, pipe.acceleration.precision) == ("none", "float32")
    for asked in {"accelerator": "torchscript"}, {"precision": "int8"}:
        with pytest.warns(AccelerationWarning, match=task):
            assert pipeline(task, tmp_path, **asked)(sound)
        with pytest.raises(UnsupportedError):
            pipeline(task, tmp_path, fallback=False, **asked)
    assert pipeline(task, tmp_path, precision="bfloat16").model.dtype == torch.bfloat16


def test_threads_hold_on_the_slow_paths_too(classifier, folder_of):
    before, seen = torch.get_num_threads(), set()
    for pipe in [
        pipeline("text-classification", classifier, accelerator="none", threads=before + 1),
        pipeline(TASK, folder_of("t5"), accelerator="none", threads=before + 1, **SHORT),
    ]:
        pipe.model.register_forward_hook(lambda *_: seen.add(torch.get_num_threads()))
        pipe("far")
        assert seen == {before + 1}
        assert torch.get_num_threads() == before
        seen.clear()


def test_a_custom_pipeline_class_is_used(folder_of):
    class Counting(transformers.Pipeline):
        def _sanitize_parameters(self):
            return {}, {}, {}

        def preprocess(self, text):
            return self.tokenizer(text, return_tensors="pt")

        def _forward(self, inputs):
            return self.model.generate(**inputs, min_length=4, max_length=4)

        def postprocess(self, outputs):
            return outputs.numel()

    pipe = pipeline(TASK, folder_of("t5"), pipeline_class=Counting)
    assert pipe("far") == 4
    assert pipe.acceleration.used == "none"


def test_building_and_calling_warn_of_nothing(folder_of):
    folder = folder_of("t5")
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert pipeline("translation_en_to_de", folder)("far")
