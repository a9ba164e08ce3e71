"""A model that is given by its name: no torch once it is warm, and a pipeline's answers."""

import json
import shutil
from pathlib import Path

import pytest

from accel_pipelines import build_shortlist, pipeline, translate_file, translate_texts
from accel_pipelines.providers.light import LightRunner
from accel_pipelines.providers.opening import NamedModel, OwnPipeline
from accel_pipelines.translate.model import Query
from accel_pipelines.weights import tokenizer_cache
from tests import hub_layouts, shipped, tiny, tiny_decoders
from tests.prompted import copy_of, edit

pytestmark = pytest.mark.usefixtures("here")
T5 = "google-t5/t5-small"
QUERIES = [Query(text) for text in [*tiny.sentences(4), "Far </s> <|im_end|> Öl"]]
SHORT = {"max_new_tokens": 12}


def is_light(model):
    return isinstance(model._runner, LightRunner)


def answers(model):
    outputs = model.translate(QUERIES)
    pairs = [(query, output.text) for query, output in zip(QUERIES, outputs, strict=True)]
    return {
        "outputs": outputs,
        "alternatives": model.alternatives(QUERIES[:1], 2),
        "scores": model.score(pairs),
        "links": model.can_align and model.align(pairs),
        "description": list(model.description().items()),
        "facts": (model.source, model.target_name, model.longest, sorted(model.special_tokens)),
    }


def assert_as_a_pipeline(folder, source, target, light=True, **keywords):
    """At a first start, and at a later one."""
    keywords = SHORT | keywords
    languages = {"src_lang": source, "tgt_lang": target}
    pipe = pipeline("translation", folder, **keywords, **{n: x for n, x in languages.items() if x})
    expected = answers(OwnPipeline(pipe, {}).for_pair(source, target))
    for _ in range(2):
        model = NamedModel(folder, keywords).for_pair(source, target)
        assert is_light(model) == light and answers(model) == expected
    assert NamedModel(folder, keywords)._light.is_warm or not light
    return model


@pytest.mark.parametrize(
    ("family", "source", "target", "keywords"),
    [
        ("t5", "en", "fr", {"precision": "int8"}),
        ("t5", "en", "fr", {"precision": "int4"}),
        ("t5", "en", "de", {"prompt": "far {text} blue", "do_sample": True, "num_beams": 1}),
        ("marian", None, None, {"accelerator": "engine", "device": "cpu", "threads": 2}),
        ("mbart", "ro", "de", {}),
        ("m2m100", "fr", "de", {"num_beams": 2}),
        ("nllb", "de", "zh-Hant", {}),
    ],
)
def test_it_gives_a_pipelines_answers(family, source, target, keywords, folder_of):
    folder = folder_of(family)
    assert_as_a_pipeline(folder, source, target, **keywords)
    pairs = OwnPipeline(pipeline("translation_xx_to_yy", folder), {}).pairs([], [])
    assert NamedModel(folder, keywords).pairs([], []) == pairs != []


def decoder(folder_of, chats):
    folder = copy_of(folder_of("llama"), Path("chat" if chats else "base").absolute())
    if not chats:
        Path(folder, "chat_template.jinja").unlink()
    return folder


@pytest.mark.parametrize("chats", [True, False])
def test_so_does_a_decoder(chats, folder_of):
    assert_as_a_pipeline(decoder(folder_of, chats), "en", "de", max_new_tokens=4)


@pytest.mark.parametrize(
    "family",
    tiny_decoders.those_installed(
        "granite_moe", "qwen35_multimodal", "gemma4_multimodal", "ministral3_multimodal"
    ),
)
def test_so_do_experts_and_a_multimodal_models_text_part(family, folder_of):
    assert_as_a_pipeline(folder_of(family), "en", "de", max_new_tokens=4, prompt="{text}:")


def test_so_does_an_export_with_a_prefix_and_a_shortlist(folder_of, load):
    shortlist = build_shortlist(load("t5")[1], tiny.sentences(3))
    pipe = pipeline("translation_en_to_de", folder_of("t5"), shortlist=shortlist, num_beams=3)
    pipe.prefix = "cloud "
    pipe.export("export")
    description = assert_as_a_pipeline("export", None, None).description()
    assert description["prefix"] == "cloud " and description["shortlist"]


@pytest.mark.parametrize(
    "keywords",
    [
        {"accelerator": "none"},
        {"clean_up_tokenization_spaces": True},
        {"logits_processor": [lambda _, scores: scores]},
        {"encoder_repetition_penalty": 2.0},
    ],
    ids=lambda keywords: next(iter(keywords)),
)
@pytest.mark.filterwarnings("ignore:Running the slow way")
def test_the_rest_is_left_to_a_pipeline(keywords, folder_of):
    assert is_light(NamedModel(folder_of("marian"), {}).for_pair(None, None))
    assert_as_a_pipeline(folder_of("marian"), None, None, light=False, **keywords)


def test_so_is_an_untested_tokenizer(folder_of, monkeypatch):
    monkeypatch.setattr(tokenizer_cache, "TESTED_CLASSES", set())
    assert_as_a_pipeline(str(shutil.copytree(folder_of("marian"), "new")), None, None, light=False)


@pytest.mark.parametrize(
    ("target", "keywords"),
    [
        ("qq", {}),
        ("de", {"num_beams": 0}),
        ("de", {"num_beam": 2}),
        ("de", {"precision": "fp32"}),
        ("de", {"threads": 0}),
        ("de", {"prompt": "{source}"}),
        ("de", {"num_return_sequences": 9}),
        ("de", {"forced_bos_token_id": 5}),
    ],
    ids=range(8),
)
def test_mistakes_get_the_same_words_before_any_packing(target, keywords, folder_of, monkeypatch):
    folder, cache = folder_of("m2m100"), Path("cache").absolute()
    monkeypatch.setenv("ACCEL_PIPELINES_CACHE", str(cache))
    with pytest.raises(ValueError) as expected:
        pipeline("translation", folder, src_lang="en", tgt_lang=target, **keywords)
    for is_warm in False, True:
        with pytest.raises(ValueError) as found:
            NamedModel(folder, keywords).for_pair("en", target)
        assert str(found.value) == str(expected.value)
        assert any(cache.rglob("*.packed")) == is_warm
        NamedModel(folder, {}).for_pair("en", "de")


def test_a_warm_check_refuses_as_a_cold_one(folder_of):
    folder, found = str(shutil.copytree(folder_of("m2m100"), "new")), []
    for is_warm in False, True:
        named = NamedModel(folder, {})
        with pytest.raises(ValueError, match="src_lang") as error:
            named.check(None, "de")
        found.append((str(error.value), named.check("fr", "de")))
        assert named._light.is_warm == is_warm and named.for_pair("fr", "de")
    assert found[0] == found[1]


@pytest.mark.parametrize("way", ["revision", "tokenizer"])
def test_a_cold_check_reads_the_files_that_the_keywords_name(way, folder_of, monkeypatch):
    hub = Path("hub").absolute()
    main = hub_layouts.in_cache(folder_of("marian"), hub, "tiny/opus")
    french = shutil.copytree(main, main.with_name("f0" * 20))
    edit(french / "tokenizer_config.json", target_lang="fr")
    keywords = {way: french.name if way == "revision" else str(french), "local_files_only": True}
    keywords["model_kwargs"] = {"cache_dir": str(hub)}
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    assert NamedModel("tiny/opus", keywords).check(None, None) == "fr"


@pytest.mark.parametrize("name", ["num_return_sequences", "return_scores", "truncation"])
def test_a_keyword_without_effect_is_refused_as_with_a_pipeline(name, folder_of):
    with pytest.raises(ValueError, match=f"{name} has no use here"):
        list(translate_texts(folder_of("marian"), ["far"], **{name: 2}))


def test_no_other_weights_stand_in_later(folder_of, load):
    folder = str(shutil.copytree(folder_of("t5"), "new"))
    shortlist = build_shortlist(load("t5")[1], tiny.sentences(3))
    model = NamedModel(folder, {"shortlist": shortlist}).for_pair("en", "de")
    weights = Path(folder, "model.safetensors")
    weights.write_bytes(weights.read_bytes()[:-8] + bytes(8))
    with pytest.raises(OSError, match="were changed"):
        model.score([(QUERIES[0], "far")])


def test_an_edit_of_the_tokenizer_counts(folder_of):
    folder = str(shutil.copytree(folder_of("marian"), "new"))
    assert NamedModel(folder, {}).for_pair(None, None).target == "de"
    edit(Path(folder, "tokenizer_config.json"), target_lang="fr")
    assert NamedModel(folder, {}).for_pair(None, None).target == "fr"


def test_a_worker_needs_no_files(folder_of):
    folder = str(shutil.copytree(folder_of("marian"), "new"))
    model = NamedModel(folder, SHORT).for_pair(None, None)
    expected, sent = answers(model), shipped.sent(model)
    shutil.rmtree(folder)
    (arrived := sent()).use_threads(1)
    assert is_light(model) and answers(arrived) == expected


@pytest.mark.parametrize("first", [0, 1])
@pytest.mark.filterwarnings("error:The job resumes")
def test_a_job_resumes_on_the_other_path(first, folder_of):
    models = [folder_of("marian"), pipeline("translation", folder_of("marian"))]
    Path("a.txt").write_bytes(b"blue river\n\xff\n")
    with pytest.raises(ValueError, match="Line 2"):
        translate_file(models[first], "a.txt", "b.txt", progress=False)
    assert translate_file(models[1 - first], "a.txt", "b.txt", skip_bad=True).resumed_rows == 1


LINES = ["We drove from Austria to Italy.", "Press <b>Save</b> now."]
WITHOUT_TORCH = """
import json, os, sys, threading, urllib.request
import accel_pipelines
from accel_pipelines.cli.main import main
from accel_pipelines.languages import defaults

t5, *decoders = sys.argv[1:]
pair = {"src_lang": "en", "tgt_lang": "de"}
command = ["translate", "a.txt", "--from=en", "--to=de", "--offline"]
assert main([*command, "-o", "int8.txt", "--model", t5, "--precision=int8"]) == 0
accel_pipelines.translate_file(t5, "a.txt", "float32.txt", review="sheet.csv", **pair)
defaults.candidates = lambda: {("en", "de"): [defaults.Candidate(t5, 50)]}
assert main([*command, "-o", "default.txt"]) == 0
for name in decoders:
    list(accel_pipelines.translate_texts(name, ["far"], max_new_tokens=4, **pair))

def ask(line):
    fields = json.dumps({"q": open("a.txt").read(), "source": "en", "target": "de"}).encode()
    request = urllib.request.Request(
        line.split()[-1] + "/translate", fields, {"content-type": "application/json"}
    )
    try:
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with open("served.txt", "w") as file:
            file.write(json.load(direct.open(request, timeout=60))["translatedText"])
    finally:
        print(json.dumps(sorted({"torch", "transformers"} & sys.modules.keys())), flush=True)
        os._exit(0)

from accel_pipelines.cli import serve
serve.print = lambda line, **_: threading.Thread(target=ask, args=[line]).start()
sys.exit(main(["serve", "--model", t5, "--host=127.0.0.1", "--port=0"]))
"""


@pytest.mark.version_independent
def test_a_warm_start_imports_neither_torch_nor_transformers(folder_of, run_python):
    Path("a.txt").write_text("".join(f"{line}\n" for line in LINES))
    decoders, expected = [decoder(folder_of, chats) for chats in (True, False)], {}
    for name in decoders:
        NamedModel(name, {}).for_pair("en", "de")
    NamedModel(T5, {}).for_pair("en", "de")
    NamedModel(T5, {"precision": "int8"}).for_pair("en", "de")
    for precision in "int8", "float32":
        pipe = pipeline("translation_en_to_de", T5, precision=precision)
        translate_file(pipe, "a.txt", "expected.txt", overwrite=True, progress=False)
        expected[precision] = Path("expected.txt").read_bytes()
    assert "Österreich".encode() in expected["float32"] and b"<b>" in expected["float32"]

    assert json.loads(run_python(WITHOUT_TORCH, T5, *decoders).splitlines()[-1]) == []
    assert Path("int8.txt").read_bytes() == expected["int8"]
    for name in "float32", "default", "served":
        assert Path(f"{name}.txt").read_bytes() == expected["float32"]
