"""`--quality best`, on small checkpoints under the real ones' names in a stand-in hub."""
# ruff: noqa: RUF001

import json
from pathlib import Path

import pytest
import torch
import transformers
from huggingface_hub import constants

from accel_pipelines import ResumeError, pipeline, translate_file, translate_texts
from accel_pipelines.cli import prepare
from accel_pipelines.cli.main import main
from accel_pipelines.languages import defaults
from accel_pipelines.providers.light import LightModel
from accel_pipelines.weights.hub import offline
from tests.hub_layouts import in_cache
from tests.jobs.test_languages_of_jobs import lines_of, write
from tests.prompted import copy_of, prompt_of, script

pytestmark = [pytest.mark.version_independent, pytest.mark.usefixtures("here", "new_transformers")]
INDEX, HY = "IndexTeam/Index-Translate-2B", "tencent/Hy-MT2-1.8B"
BEST = {"src_lang": "en", "tgt_lang": "de", "quality": "best"}


def upload(folder, cache, name):
    """Only under its pinned revision."""
    snapshot = in_cache(folder, cache, name)
    snapshot.rename(snapshot.with_name(defaults.described(name).revision))


@pytest.fixture(scope="module")
def cache(folder_of, tmp_path_factory):
    place = tmp_path_factory.mktemp("best")
    folder = copy_of(folder_of("llama"), place / "model")
    for name in INDEX, HY:
        upload(folder, place / "hub", name)
    return place / "hub"


def reply_to(prompt):
    """It shows whose prompt it was, and keeps the text's numbers."""
    text = prompt.rpartition("\n\n")[2].partition("<")[0]
    return f"{'Index' if '请将' in prompt else 'Hy'} {text}"


@pytest.fixture
def hub(cache, folder_of, monkeypatch):
    """Puts a function of the prompt in the models' place, and gives the list of the prompts."""
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(cache))
    monkeypatch.setattr(transformers.utils.hub, "TRANSFORMERS_CACHE", str(cache), raising=False)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder_of("llama"))
    with offline():
        yield lambda function=reply_to: script(monkeypatch, tokenizer, function)


def test_each_pair_takes_the_best_model_that_has_it(hub, capsys):
    asked = hub()
    command = ["translate", write("a.txt", "It is late."), "-o", "{lang}.txt", "--from=en"]
    assert main([*command, "--to=de,zh-TW", "--quality=best", "--json"]) == 0
    printed = capsys.readouterr()
    assert json.loads(printed.out)["models"] == {"en to de": [INDEX], "en to zh-TW": [HY]}
    assert f"Model for en to de: {INDEX} (about 4.6 GB, Apache 2.0)" in printed.err
    assert lines_of("de.txt") + lines_of("zh-TW.txt") == ["Index It is late.", "Hy It is late."]
    assert any("请将以下英语文本翻译为德语，" in each for each in asked)


def test_a_script_that_the_model_lacks_is_converted(hub):
    hub(lambda prompt: f"汉语 {reply_to(prompt)}" if "1987" in prompt else "汉语很难。")
    found = translate_texts(
        None, ["Det är svårt."], src_lang="sv", tgt_lang="zh-TW", quality="best"
    )
    assert list(found) == ["漢語很難。"]


@pytest.mark.filterwarnings("ignore:Some translations are doubtful")
def test_a_broken_model_gives_way_with_a_warning(hub):
    hub(lambda prompt: "No." if "请将" in prompt else reply_to(prompt))
    with pytest.warns(UserWarning, match=f"{INDEX} gives broken output"):
        assert list(translate_texts(None, ["It is late."], **BEST)) == ["Hy It is late."]
    with pytest.warns(UserWarning), pytest.raises(ValueError, match=r"to sv, since .* gave broken"):
        translate_texts(None, ["It is late."], **BEST | {"tgt_lang": "sv"})


def test_a_stopped_job_keeps_its_quality_and_its_model(hub, monkeypatch):
    asked = hub()
    Path("a.txt").write_bytes(b"It is late.\n\xff\n")
    with pytest.raises(ValueError, match="Line 2"):
        translate_file(None, "a.txt", "b.txt", **BEST)
    for quality in None, "standard":
        with pytest.raises(ResumeError, match="quality has changed from 'best' to the default"):
            translate_file(None, "a.txt", "b.txt", **BEST | {"quality": quality})
    reordered = dict(reversed(defaults._best_translators().items()))
    monkeypatch.setattr(defaults, "_best_translators", lambda: reordered)
    asked.clear()
    report = translate_file(None, "a.txt", "b.txt", skip_bad=True, **BEST)
    assert report.models == {"en to de": [INDEX]} and not asked
    assert translate_file(None, "a.txt", "c.txt", limit=1, **BEST).models == {"en to de": [HY]}


def test_the_server(hub, serve):
    from accel_pipelines.server.pairs import DefaultPairs

    hub()
    client = serve(pairs=DefaultPairs({"quality": "best"}, [], []))
    targets = {each["code"]: each["targets"] for each in client.ok("/languages")}
    assert "kn" in targets["sv"] and "ff" not in targets
    assert client.translate("It is late.", target="kn")["translatedText"] == "Index It is late."


def test_a_pipeline(hub):
    hub()
    for pipe in pipeline("translation_en_to_de", quality="best"), pipeline("translation", **BEST):
        assert pipe("It is late.") == [{"translation_text": "Index It is late."}]


def test_prepare_leaves_a_warm_start_for_a_jobs_model(hub, tmp_path, monkeypatch):
    monkeypatch.setenv("ACCEL_PIPELINES_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(prepare, "compile_kernels", lambda *_: None)
    assert main(["prepare", "translation_en_to_de", "--quality=best"]) == 0
    assert LightModel(INDEX, {"revision": defaults.described(INDEX).revision}).is_warm


@pytest.mark.filterwarnings("ignore")  # of its random replies
@pytest.mark.transformers5
def test_index_translates_own_class_loads(load, tmp_path, monkeypatch):
    """Its checkpoint has a vision tower too."""
    tokenizer = load("llama")[1]
    text = {
        "vocab_size": len(tokenizer), "hidden_size": 32, "intermediate_size": 32, "head_dim": 16,
        "num_hidden_layers": 2, "layer_types": ["linear_attention", "full_attention"],
        "num_attention_heads": 2, "num_key_value_heads": 1, "linear_key_head_dim": 16,
        "linear_value_head_dim": 16, "linear_num_key_heads": 2, "linear_num_value_heads": 2,
        "initializer_range": 0.5,
    }  # fmt: skip
    vision = dict.fromkeys(["hidden_size", "intermediate_size", "out_hidden_size"], 32)
    config = transformers.Qwen3_5Config(text_config=text, vision_config=vision | {"depth": 1})
    torch.manual_seed(0)
    model = transformers.Qwen3_5ForConditionalGeneration(config).eval()
    for part in model, tokenizer:
        part.save_pretrained(tmp_path / "model")
    upload(tmp_path / "model", tmp_path / "hub", INDEX)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    with offline():
        pipe = pipeline("translation_en_to_de", quality="best", max_new_tokens=4)
    assert "翻译为德语" in prompt_of(pipe)
    prompt = pipe.preprocess("Hi.")["input_ids"]
    expected = model.generate(prompt, max_new_tokens=4)[0, prompt.shape[1] :]
    assert pipe("Hi.") == [{"translation_text": tokenizer.decode(expected).strip()}]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("translate a.txt -o b.txt --to de --model any", "none may be named beside it"),
        ("serve --port 0 --model any", "none may be named beside it"),
        ("prepare translation_en_to_de --model any", "none may be named beside it"),
        ("translate a.txt -o b.txt --to qu", "--quality best has no model for en to qu. Name a"),
        ("serve --port 0 --to qu", "No model translates to 'qu'"),
        ("translate a.txt -o b.txt --from en --to de", f"4.6 GB, Apache 2.0). {INDEX} is not in"),
        ("prepare translation_en_to_de", f"takes {INDEX} (about 4.6 GB, Apache 2.0)."),
        ("prepare translation", "chooses for a pair"),
        ("prepare summarization", "quality is for translation"),
        ("prepare translation_zh-TW_to_sv", "must go through English"),
        ("prepare translation_sv_to_zh-TW", "must have their script converted"),
    ],
)
@pytest.mark.filterwarnings("default:quality=")
def test_mistakes_and_missing_files(command, message, capsys):
    write("a.txt", "far")
    assert main([*command.split(), "--quality=best", "--offline"]) == 2
    assert message in capsys.readouterr().err


def test_mistakes_in_python(fake):
    for model in fake, "any":
        with pytest.raises(ValueError, match="none may be named"):
            translate_texts(model, ["far"], **BEST)
    with pytest.raises(ValueError, match="quality must be 'standard' or 'best', not 'good'"):
        translate_texts(None, ["far"], tgt_lang="de", quality="good")
    assert list(translate_texts(fake, ["far"], quality=None)) == ["sne"]
