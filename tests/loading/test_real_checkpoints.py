"""Checkpoints as the hub stores them, as people adapt them, and as downloads damage them."""

import json
import re
import shutil
from pathlib import Path

import peft
import pytest
import torch
import transformers

from accel_pipelines import AccelerationWarning, ExportError, optimize, pipeline
from accel_pipelines.dropin.loading.preflight import preflight_target
from accel_pipelines.dropin.pipelines.translation import sentence_model
from accel_pipelines.providers.opening import NamedModel
from accel_pipelines.translate.model import Query
from tests import hub_layouts, shipped
from tests.reference import generated_text, texts_of
from tests.tiny import sentences

TASK, TEXTS = "text2text-generation", sentences(4)
SHORT = {"num_beams": 2, "max_new_tokens": 8}


def assert_same_scores(found, expected):
    assert texts_of(found) == texts_of(expected)
    scores = [[each["score"] for each in results] for results in (found, expected)]
    assert scores[0] == pytest.approx(scores[1], abs=1e-4)


def scored(pipe, texts=TEXTS, **options):
    return pipe(texts, **SHORT, **options, return_scores=True)


@pytest.fixture
def opus_mt(folder_of, tmp_path):
    def opus_mt(target, tags=None):
        source = Path(folder_of("marian_multi" if tags else "marian"))
        return hub_layouts.opus_mt(source, tmp_path / target, target, tags)

    return opus_mt


@pytest.mark.parametrize(
    ("declared", "tags", "codes", "usual"),
    [
        ("ara", ["ara_Latn", "apc", "ara"], ["ar", "ar-EG", "arb_Arab"], "ara"),
        ("vie", ["vie_Hani", "vie"], ["vi", "vi-VN"], "vie"),
        ("zho", ["cmn_Hant", "cmn", "cmn_Hans"], ["zh", "zh-CN", "zho_Hans"], "cmn_Hans"),
    ],
)
def test_one_pair_with_several_tags(declared, tags, codes, usual, opus_mt):
    folder = opus_mt(declared, tags)
    plain, bare = pipeline(TASK, folder), pipeline("translation", folder)

    def tagged(tag):
        return [f">>{tag}<< {text}" for text in TEXTS]

    def scores(pipe, texts, **options):
        return [each["score"] for each in scored(pipe, texts, **options)]

    expected = scores(plain, tagged(usual))
    assert scores(bare, TEXTS) == expected != scores(plain, tagged(tags[0]))
    for code in codes:
        assert scores(bare, TEXTS, tgt_lang=code, src_lang="en-US") == expected
    for pipe in bare, pipeline(f"translation_en_to_{codes[0]}", folder):
        for tag in tags:
            assert scores(pipe, tagged(tag)) == scores(plain, tagged(tag))
    assert preflight_target(str(folder), None, None) == declared
    with pytest.raises(ValueError, match="has no tgt_lang='de'"):
        bare(TEXTS, tgt_lang="de")


def test_japanese_by_opus_mts_own_code(opus_mt):
    folder = opus_mt("jap")
    assert scored(pipeline("translation_en_to_ja", folder)) == scored(pipeline(model=folder))


def test_pickled_weights_need_no_model_and_give_its_answers(opus_mt, monkeypatch):
    folder = opus_mt("deu")
    expected = scored(pipeline(TASK, folder, accelerator="none"))
    monkeypatch.setattr(transformers.AutoModelForSeq2SeqLM, "from_pretrained", None)
    assert_same_scores(scored(pipeline(TASK, folder, fallback=False)), expected)


@pytest.mark.parametrize("way", [{}, {"accelerator": "none"}, {"trust_remote_code": True}], ids=str)
@pytest.mark.parametrize(
    ("family", "layout"), [("pegasus", hub_layouts.pegasus_xsum), ("madlad", hub_layouts.madlad)]
)
def test_tables_that_a_checkpoint_leaves_out(family, layout, way, folder_of, tmp_path):
    expected = scored(pipeline(TASK, folder_of(family)), length_penalty=1.0)
    pipe = pipeline(TASK, layout(Path(folder_of(family)), tmp_path), fallback=False, **way)
    assert_same_scores(scored(pipe, length_penalty=1.0), expected)
    assert pipe.model.generation_config is not None
    assert_same_scores(scored(pipe, length_penalty=1.0), expected)


def with_wrong_embeddings(model):
    """As transformers 5.0 to 5.15 load MADLAD."""
    model.decoder.embed_tokens = torch.nn.Embedding.from_pretrained(model.shared.weight.data)
    model.shared.weight = model.encoder.embed_tokens.weight = model.lm_head.weight
    return model


def test_madlads_embeddings_are_repaired(folder_of, load, monkeypatch):
    model, tokenizer = load("madlad")
    expected = [generated_text(model, tokenizer, text, **SHORT) for text in TEXTS]
    broken = with_wrong_embeddings(model)
    assert [generated_text(broken, tokenizer, text, **SHORT) for text in TEXTS] != expected
    with pytest.warns(UserWarning, match="repaired copy"):
        assert texts_of(pipeline(TASK, broken, tokenizer=tokenizer)(TEXTS, **SHORT)) == expected
    with pytest.warns(UserWarning, match="repaired copy"):
        found = optimize(broken).generate(**tokenizer(TEXTS[0], return_tensors="pt"), **SHORT)
    assert tokenizer.decode(found[0], skip_special_tokens=True) == expected[0]
    assert broken.encoder.embed_tokens.weight is broken.lm_head.weight

    def load_wrongly(name, output_loading_info=False, **options):
        model = with_wrong_embeddings(transformers.T5ForConditionalGeneration.from_pretrained(name))
        return (model, {"missing_keys": []}) if output_loading_info else model

    monkeypatch.setattr(transformers.AutoModelForSeq2SeqLM, "from_pretrained", load_wrongly)
    for accelerator in "auto", "none":
        pipe = pipeline(TASK, folder_of("madlad"), accelerator=accelerator)
        assert generated_text(pipe.model, tokenizer, TEXTS[0], **SHORT) == expected[0]


def test_madlad_is_told_its_target(folder_of, tmp_path):
    folder = hub_layouts.madlad(Path(folder_of("madlad")), tmp_path)
    plain, pipe = pipeline(TASK, folder), pipeline("translation", folder)

    def result(pipe, text, **options):
        return list(scored(pipe, text, **options)[0].values())

    for code, tag in ("de", "de"), ("deu_Latn", "de"), ("zh-TW", "zh_Hant"), ("fr-CA", "fr_CA"):
        expected = result(plain, f"<2{tag}> far")
        assert result(pipe, "far", tgt_lang=code) == expected != result(plain, "far")
        assert result(pipe, f"<2{tag}> far", tgt_lang=code) == result(pipe, f"<2{tag}> far")
    with pytest.raises(ValueError, match="has no tgt_lang='ca'"):
        pipe("far", tgt_lang="ca")
    with pytest.warns(UserWarning, match="needs tgt_lang"):
        assert result(pipe, "far") == result(plain, "far")
    with pytest.warns(UserWarning, match="starts with <2fr>"):
        assert result(pipe, "<2fr> far", tgt_lang="de") == result(plain, "<2fr> far")

    [each] = sentence_model(pipe, {"tgt_lang": "de", "num_beams": 1}).translate([Query("far blue")])
    assert [each.text] == texts_of(plain("<2de> far blue", num_beams=1))
    assert sentence_model(pipe, {"tgt_lang": "de"}).description()["prefix"] == "<2de>"
    pipe.prefix = "<2fr> "
    assert result(pipe, "far") == result(plain, "<2fr> far")


def adapted(model, task_type="SEQ_2_SEQ_LM", **options):
    torch.manual_seed(0)
    config = peft.LoraConfig(task_type=task_type, init_lora_weights=False, lora_alpha=4, **options)
    return peft.get_peft_model(model, config).eval()


@pytest.mark.parametrize("options", [{}, {"use_rslora": True, "target_modules": "all-linear"}])
def test_a_folder_with_only_an_adapter(options, load, tmp_path):
    model, tokenizer = load("t5")
    before = scored(pipeline("translation_en_to_fr", model, tokenizer=tokenizer))
    model = adapted(model, **options)
    model.save_pretrained(tmp_path)
    slow = pipeline("translation_en_to_fr", model, tokenizer=tokenizer, accelerator="none")
    pipe = pipeline("translation_en_to_fr", tmp_path, fallback=False)
    assert pipe.acceleration.used == "engine"
    assert_same_scores(scored(pipe), scored(slow))
    assert scored(pipe) != before and sentence_model(pipe, {}).description()["adapter"]
    assert preflight_target(str(tmp_path), "en", "fr") == "fr"
    assert NamedModel(str(tmp_path), {}).for_pair("en", "fr").description()["adapter"]
    with pytest.raises(ValueError, match="has no pair"):
        preflight_target(str(tmp_path), "en", "es")
    pipe.model.disable_adapters()
    assert_same_scores(scored(pipe), before)


def test_a_loaded_adapter_is_merged_into_a_copy(load):
    model, tokenizer = load("bart")
    model = adapted(model)
    weights = {name: tensor.clone() for name, tensor in model.state_dict().items()}
    slow, fast = (
        pipeline(TASK, model, tokenizer=tokenizer, accelerator=name, fallback=False)
        for name in ("none", "auto")
    )
    assert_same_scores(first := scored(fast), scored(slow))
    torch.testing.assert_close(model.state_dict(), weights, rtol=0, atol=0)
    for layer in model.modules():
        if hasattr(layer, "scale_layer"):
            layer.scale_layer(3)
    assert_same_scores(scored(fast), scored(slow))
    assert scored(fast) != first


@pytest.mark.parametrize("task", ["text-classification", "question-answering"])
def test_an_encoders_adapter(task, head_of, tmp_path):
    asking = task == "question-answering"
    given = {"question": "who?", "context": "far blue horse"} if asking else "far blue horse"
    base = pipeline(task, head_of(task, "bert"), accelerator="none")
    before = base(given)
    adapted(base.model, None).save_pretrained(tmp_path)
    pipe = pipeline(task, tmp_path, fallback=False)
    assert pipe.acceleration.used == "bettertransformer"
    found, expected, before = (x if asking else x[0] for x in (pipe(given), base(given), before))
    assert found == pytest.approx(expected, abs=1e-5) and found != pytest.approx(before, abs=1e-5)


def test_another_kind_of_adapter_falls_back(load, tmp_path):
    model, tokenizer = load("bart")
    layers = {"target_modules": ["fc2"], "feedforward_modules": ["fc2"], "init_ia3_weights": False}
    model = peft.get_peft_model(model, peft.IA3Config(task_type="SEQ_2_SEQ_LM", **layers)).eval()
    model.save_pretrained(tmp_path)
    with pytest.warns(AccelerationWarning, match="adapter"):
        pipe = pipeline(TASK, tmp_path)
    assert texts_of(pipe("far", **SHORT)) == [generated_text(model, tokenizer, "far", **SHORT)]


@pytest.mark.parametrize("family", ["marian", "m2m100", "nllb", "t5"])
def test_a_jobs_model_travels_without_its_files(family, folder_of, tmp_path):
    folder = shutil.copytree(folder_of(family), tmp_path / "model")
    model = sentence_model(pipeline("translation_en_to_de", folder, use_fast=family != "t5"), SHORT)
    queries = list(map(Query, TEXTS))
    expected, sent = model.translate(queries), shipped.sent(model)
    shutil.rmtree(folder)
    assert sent().translate(queries) == expected


def test_a_folder_without_a_tokenizer_is_refused(load, tmp_path):
    load("t5")[0].save_pretrained(tmp_path)
    with pytest.raises((OSError, TypeError, ValueError)):  # 4.57 refuses it by itself.
        pipeline(TASK, tmp_path)


DAMAGE = {
    "half": lambda content: content[: len(content) // 2],
    "empty": lambda content: b"",
    "pointer": lambda content: b"version https://git-lfs.github.com/spec/v1\nsize 9\n",
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_file_is_named(damage, opus_mt, folder_of, head_of, tmp_path):
    classifier = head_of("text-classification", "bert")
    for index, (task, source, name) in enumerate(
        [
            (TASK, opus_mt("deu"), "pytorch_model.bin"),
            (TASK, folder_of("marian"), "model.safetensors"),
            (TASK, folder_of("marian"), "source.spm"),
            (TASK, folder_of("marian"), "vocab.json"),
            (TASK, folder_of("marian"), "config.json"),
            ("text-classification", classifier, "model.safetensors"),
        ]
    ):
        file = shutil.copytree(source, tmp_path / str(index)) / name
        file.write_bytes(DAMAGE[damage](file.read_bytes()))
        with pytest.raises(OSError, match=f"is damaged: {name} is") as caught:
            pipeline(task, file.parent)
        assert ("git lfs pull" in str(caught.value)) == (damage == "pointer")


def test_a_mistake_is_not_called_damage(folder_of, tmp_path):
    folder = shutil.copytree(folder_of("marian"), tmp_path / "model")
    (folder / "pytorch_model.bin").write_bytes(DAMAGE["pointer"](b""))
    with pytest.raises(ValueError, match=r"^This model has no tgt_lang"):
        pipeline("translation_en_to_fr", folder)
    (folder / "vocab.json").unlink()
    with pytest.raises(OSError, match=re.escape(str(folder))):
        pipeline(TASK, folder_of("marian"), tokenizer=folder)


@pytest.fixture(scope="module")
def export(folder_of, tmp_path_factory):
    folder = tmp_path_factory.mktemp("export")
    pipeline("translation_en_to_de", folder_of("t5")).export(folder)
    return folder


@pytest.mark.parametrize(
    ("name", "content"),
    [
        *[(name, []) for name in ("config", "tokenizer_config", "generation_config", "tokenizer")],
        ("config", {}),
        ("tokenizer", {}),
        ("config", lambda own: own | {"d_model": "wide"}),
        ("config", lambda own: own | {"dense_act_fn": "nothing"}),
        ("tokenizer", lambda own: own | {"model": {}}),
        ("tokenizer_config", lambda own: own | {"added_tokens_decoder": [1]}),
        ("accel_pipelines", lambda own: own | {"task": "translate"}),
        ("accel_pipelines", lambda own: own | {"options": {"num_beams": "many"}}),
    ],
)
def test_an_exports_json_that_parses_but_is_wrong(name, content, export, tmp_path):
    file = shutil.copytree(export, tmp_path / "copy") / f"{name}.json"
    own = json.loads(file.read_text())
    file.write_text(json.dumps(content(own) if callable(content) else content))
    with pytest.raises(ExportError, match="is damaged"):
        pipeline(model=file.parent)


@pytest.mark.parametrize("precision", ["float32", "bfloat16", "int8"])
@pytest.mark.parametrize(
    ("family", "name"), [("flan", "lm_head.weight"), ("bart", "final_logits_bias")]
)
@pytest.mark.parametrize("value", [torch.nan, torch.inf])
def test_one_bad_token_in_the_output_layer(value, family, name, precision, load):
    model, tokenizer = load(family)
    model.state_dict()[name][-1, 30] = value
    with pytest.raises(FloatingPointError, match="output layer"):
        pipeline(TASK, model, tokenizer=tokenizer, precision=precision)


def test_a_token_that_its_bias_bans_is_no_damage(load):
    model, tokenizer = load("bart")
    model.final_logits_bias[0, 30] = -torch.inf
    found = pipeline(TASK, model, tokenizer=tokenizer)("far", **SHORT)
    assert texts_of(found) == [generated_text(model, tokenizer, "far", **SHORT)]
