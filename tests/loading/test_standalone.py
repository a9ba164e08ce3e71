"""The engine from a model's name: a cold start, and warm ones without torch or transformers."""

import json
import pickle
import shutil
import sys
from dataclasses import replace

import pytest
import transformers
from safetensors.torch import load_file, save_file

from accel_pipelines import UnsupportedError, build_shortlist, pipeline
from accel_pipelines.common import cache_folder
from accel_pipelines.engine import loading
from accel_pipelines.engine.options import SearchOptions
from accel_pipelines.engine.request import GenerationRequest, Prompt
from accel_pipelines.standalone import load_engine
from accel_pipelines.weights import packed_cache
from accel_pipelines.weights.configs import stated_options
from tests import tiny, tiny_decoders

pytestmark = pytest.mark.filterwarnings("ignore:bfloat16 is slow")
LIMIT = "ACCEL_PIPELINES_CACHE_GB"
SOURCES = [[5, 6, 7, 8, 2], [9, 2], [11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 2]]
SETTINGS = {"decoder_start_token_id": 0, "eos_token_id": 2, "max_new_tokens": 6}
REQUEST = GenerationRequest(SOURCES, SETTINGS, with_scores=True)
# Among them they have every kind of block.
DECODERS = tiny_decoders.those_installed(
    "hunyuan", "gemma3_multimodal", "granite_moe", "gpt2", "qwen35_moe_multimodal",
    "gemma4_multimodal",
)  # fmt: skip
WARM = """
    import pickle, sys
    from accel_pipelines.standalone import load_engine

    def flat(_, scores):
        return [each is None or each.tolist() for each in scores]

    def answers(runner, requests, scored):
        scores = scored and runner.score(*scored, flat)
        return [runner.generate(each) for each in requests], scores

    for arguments, requests, scored, expected in pickle.load(open("cases", "rb")):
        loaded = load_engine(**arguments, device="cpu")
        found = loaded.digest, loaded.precision, *answers(loaded, requests, scored)
        assert found == expected, arguments
        assert pickle.loads(pickle.dumps(loaded)).generate(requests[0]) == found[2][0]
    print(sorted({"torch", "transformers"} & sys.modules.keys()))
"""


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("ACCEL_PIPELINES_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def folder(folder_of, tmp_path):
    return shutil.copytree(folder_of("marian"), tmp_path / "model")


def is_warm(folder, precision="int8", **keywords):
    return load_engine(folder, precision, warm_only=True, **keywords) is not None


def flat(_, scores):
    return [each is None or each.tolist() for each in scores]


def through_pipeline(family, folder, precision, shortlist=None):
    """A case for `WARM`, from a pipeline that has packed the weights itself."""
    is_decoder = family in tiny_decoders.NAMES
    pipe = pipeline(
        "text-generation" if is_decoder else "text2text-generation", folder,
        precision=precision, shortlist=shortlist, device="cpu", fallback=False,
    )  # fmt: skip
    runner, tokens = pipe._runner, pipe._runner.shortlist.tokens if shortlist else ()
    requests = [
        replace(REQUEST, with_scores=False),
        replace(REQUEST, settings=SETTINGS | {"num_beams": 3, "bad_words_ids": [[0, 5]]}),
        replace(REQUEST, settings=SETTINGS | {"do_sample": True}, seeds=[1, 2, 3]),
    ]
    prompts = [
        Prompt(at, () if is_decoder else own, 0, prompt_tokens=own if is_decoder else [0])
        for at, own in enumerate(SOURCES)
    ]
    scored = None if shortlist else (prompts, SOURCES[::-1])
    scores = scored and runner.score(*scored, flat)
    digest, found = runner.checkpoint.digest(), list(map(runner.generate, requests))
    expected = digest, pipe.acceleration.precision, found, scores
    return {"name": folder, "precision": precision, "shortlist": tokens}, requests, scored, expected


def test_a_warm_start_imports_no_torch_and_gives_pipelines_bits(
    folder_of, run_python, tmp_path, monkeypatch
):
    halved = tmp_path / "halved"
    for part in tiny_decoders.load(folder_of("llama"), dtype="bfloat16"):
        part.save_pretrained(halved)
    words = transformers.AutoTokenizer.from_pretrained(folder_of("t5"))
    shortlist = build_shortlist(words, tiny.sentences(40), 6)
    with monkeypatch.context() as patch:
        patch.setenv(LIMIT, "0")
        cases = [
            *(through_pipeline(f, folder_of(f), None) for f in tiny.FAMILIES),
            *(through_pipeline(f, folder_of(f), "int8") for f in DECODERS),
            *(through_pipeline(f, folder_of(f), "bfloat16") for f in ("t5", "llama")),
            through_pipeline("marian", folder_of("marian"), "int8"),
            through_pipeline("gpt2", folder_of("gpt2"), "float32"),
            through_pipeline("llama", halved, None),
            through_pipeline("t5", folder_of("t5"), "int8", shortlist),
        ]
    for arguments, requests, _, expected in cases:
        assert load_engine(**arguments, device="cpu").generate(requests[1]) == expected[2][1]
    (tmp_path / "cases").write_bytes(pickle.dumps(cases))
    assert run_python(WARM).strip() == "[]"


@pytest.mark.parametrize("family", ["marian", "gpt2", "gemma3"])
def test_the_configs_values_are_kept(family, folder_of):
    load_engine(folder_of(family), "int8")
    loaded = load_engine(folder_of(family), "int8", warm_only=True)
    config = transformers.AutoConfig.from_pretrained(folder_of(family))
    for name in "name_or_path", "is_encoder_decoder", "model_type", "architectures":
        assert getattr(loaded.config, name) == getattr(config, name)
    for name in "vocab_size", "max_position_embeddings", "hidden_size", "no_such_value":
        own, stock = (getattr(each.get_text_config(), name, 0) for each in (loaded.config, config))
        assert own == stock
    generation = transformers.GenerationConfig.from_pretrained(folder_of(family))
    assert loaded.generation_options == stated_options(generation)
    assert loaded.generation_config.eos_token_id == generation.eos_token_id


def test_typed_options_give_the_keywords_results_and_are_checked(folder):
    loaded = load_engine(folder, "int8")
    options = SearchOptions(0, 7, eos_token_id=[2], num_beams=2, with_scores=True)
    expected = loaded.generate(replace(REQUEST, settings=SETTINGS | {"num_beams": 2}))
    assert loaded.engine.generate(GenerationRequest(SOURCES), options) == expected
    with pytest.raises(ValueError, match="suppress_tokens has"):
        loaded.engine.generate(REQUEST, replace(options, suppress_tokens=[10**6]))
    with pytest.raises(UnsupportedError, match="penalty_alpha"):
        loaded.generate(replace(REQUEST, settings=SETTINGS | {"penalty_alpha": 0.5}))
    for output in [10**6], [], [5] * 10**4:
        with pytest.raises(ValueError, match="token"):
            loaded.score([Prompt(0, [5, 2], 0, prompt_tokens=[0])], [output], lambda *_: None)


def test_any_change_makes_the_next_start_cold(folder, monkeypatch):
    def edit(name, **values):
        (folder / name).write_text(json.dumps(json.loads((folder / name).read_text()) | values))

    def start_anew():
        assert not is_warm(folder)
        load_engine(folder, "int8")
        return load_engine(folder, "int8", warm_only=True)

    first = start_anew()
    assert not is_warm(folder, "float32") and not is_warm(folder, shortlist=[2, 5])
    edit("generation_config.json", no_repeat_ngram_size=3)
    assert start_anew().generation_options["no_repeat_ngram_size"] == 3
    assert len(cache_folder.entries()) == 1
    edit("config.json", activation_function="relu")
    assert start_anew().generate(REQUEST) != first.generate(REQUEST)
    tensors = {name: 2 * each for name, each in load_file(folder / "model.safetensors").items()}
    save_file(tensors, folder / "model.safetensors", {"format": "pt"})
    assert start_anew().digest != first.digest
    with pytest.raises(OSError, match="were changed or removed"):
        pickle.loads(pickle.dumps(first))
    for module, name, value in [
        (packed_cache, "_LAYOUT", "another CPU's"),
        (loading, "sources_digest", lambda *_: "other code's"),
        (loading, "transformers_version", lambda: "99"),
    ]:
        monkeypatch.setattr(module, name, value)
        assert start_anew()
    (folder / "adapter_config.json").write_text('{"base_model_name_or_path": "none"}')
    assert load_engine(folder, "int8") is None


@pytest.mark.parametrize("suffix", [".memo", ".packed"])
@pytest.mark.parametrize("damage", ["removed", "cut", "changed"])
def test_a_damaged_entry_is_made_again(suffix, damage, folder, cache):
    first = load_engine(folder, "float32")
    for file in cache.rglob(f"*{suffix}"):
        whole = file.read_bytes()
        changed = whole.replace(b"float32", b"float64").replace(b"true", b"1234")
        file.write_bytes(whole[:-9] if damage == "cut" else changed)
        if damage == "removed":
            file.unlink()
    assert not is_warm(folder, "float32")
    assert load_engine(folder, "float32").generate(REQUEST) == first.generate(REQUEST)
    assert is_warm(folder, "float32")


@pytest.mark.parametrize("trouble", ["off", "small", "unwritable"])
@pytest.mark.parametrize("precision", ["int8", "float32"])
def test_without_a_cache_each_start_is_cold(trouble, precision, folder, cache, monkeypatch):
    with monkeypatch.context() as patch:
        if trouble == "unwritable":
            cache.touch()
        else:
            patch.setenv(LIMIT, "0" if trouble == "off" else "0.00001")
        loaded = load_engine(folder, precision)
        assert not is_warm(folder, precision) and not cache_folder.entries()
    assert ["not cached" in note for note in loaded.notes] == [True] * (trouble != "off")
    if trouble == "unwritable":
        cache.unlink()
    assert load_engine(folder, precision).generate(REQUEST) == loaded.generate(REQUEST)
    assert load_engine(folder, precision, warm_only=True).notes == ()


def test_a_pipeline_maps_the_same_entry_and_can_script_it(folder, monkeypatch):
    expected = load_engine(folder, "float32").generate(REQUEST)
    monkeypatch.setattr("accel_pipelines.kernels.cpu.fused_stack.pack", None)
    pipe = pipeline("text2text-generation", folder, accelerator="torchscript", device="cpu")
    assert pipe._runner.generate(REQUEST) == expected


def test_what_is_not_for_the_engine(folder, head_of, monkeypatch):
    assert load_engine(head_of("text-classification", "bert")) is None
    assert load_engine(folder, device="cuda") is None
    load_engine(folder, "int8")
    monkeypatch.setitem(sys.modules, "accel_pipelines.weights.packed_cache", None)
    monkeypatch.setitem(sys.modules, "accel_pipelines.kernels.cpu.backend", None)
    assert load_engine(folder, "int8") is None


def test_only_a_start_that_could_use_a_gpu_looks_for_one_again(folder, monkeypatch):
    for precision in "int8", "float32":
        load_engine(folder, precision, device="cpu" if precision == "int8" else None)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "7")
    monkeypatch.setattr("torch.cuda.is_available", lambda: True)
    assert is_warm(folder) and is_warm(folder, "float32", device="cpu")
    assert load_engine(folder, "float32") is None


def test_a_damaged_model_is_named(folder):
    load_engine(folder, "int8")
    (folder / "config.json").write_text("{")
    with pytest.raises(OSError, match=r"config\.json is cut short"):
        load_engine(folder, "int8")
