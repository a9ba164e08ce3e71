"""Loading straight from safetensors, against what `from_pretrained` builds."""

import io
import json
import pickle
import shutil

import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

from accel_pipelines import pipeline
from accel_pipelines.dropin.hf.customization import bind_module
from accel_pipelines.dropin.hf.repairs import repair_embeddings
from accel_pipelines.dropin.loading.source import ModelSource
from accel_pipelines.kernels.cpu.backend import CpuKernels
from accel_pipelines.models.builder import build_model
from accel_pipelines.weights import digests
from accel_pipelines.weights.packed_cache import _ModelWriter
from tests.tiny import FAMILIES, sentences

TASK, TEXTS = "text2text-generation", sentences(5)
OPTIONS = {"return_scores": True, "max_new_tokens": 8}
WEIGHTS = "model.safetensors"


@pytest.fixture
def loads(monkeypatch):
    """The names of the models that transformers has loaded."""
    loads, auto = [], transformers.AutoModelForSeq2SeqLM
    load = auto.from_pretrained
    monkeypatch.setattr(
        auto, "from_pretrained", lambda name, **more: loads.append(name) or load(name, **more)
    )
    return loads


@pytest.fixture
def copy_of(folder_of, tmp_path):
    def copy_of(family, edit=lambda tensors: tensors, **config):
        folder = shutil.copytree(folder_of(family), tmp_path / family)
        tensors = {name: each.clone() for name, each in edit(load_file(folder / WEIGHTS)).items()}
        save_file(tensors, folder / WEIGHTS, {"format": "pt"})
        stored = json.loads((folder / "config.json").read_text())
        (folder / "config.json").write_text(json.dumps(stored | config))
        return folder

    return copy_of


def packed(bound, precision, shortlist):
    model = build_model(bound, CpuKernels(precision), shortlist)
    (writer := _ModelWriter(io.BytesIO())).dump(model)
    return list(map(bytes, writer.pieces))


def assert_as_loaded(folder, loads, **options):
    """The same packed bytes, digest, configs and answers, with no model built for them."""
    pipe = pipeline(TASK, folder, **options)
    answers, checkpoint = pipe(TEXTS, **OPTIONS), pipe._checkpoint
    stored, digest = checkpoint.stored, checkpoint.digest()
    assert not loads
    dtype = options.get("dtype", "auto")
    model = repair_embeddings(
        transformers.AutoModelForSeq2SeqLM.from_pretrained(folder, dtype=dtype)
    )
    for precision, shortlist in ("float32", ()), ("int8", ()), ("bfloat16", (0, 5, 6, 40)):
        assert packed(stored, precision, shortlist) == packed(
            bind_module(model), precision, shortlist
        )
    assert digest == digests.weights_digest(model)
    assert checkpoint.generation_config.to_dict() == model.generation_config.to_dict()
    assert pipe.dtype == model.dtype
    assert answers == pipeline(TASK, model, tokenizer=pipe.tokenizer, **options)(TEXTS, **OPTIONS)
    assert pipe.model.config.to_dict() == model.config.to_dict()
    assert digests.tensor_digests(pipe.model) == digests.tensor_digests(model)
    assert pipe(TEXTS, **OPTIONS) == answers


@pytest.mark.parametrize("family", FAMILIES)
def test_every_family(family, folder_of, loads):
    assert_as_loaded(folder_of(family), loads)


@pytest.mark.parametrize("family", ["t5", "marian", "m2m100"])
@pytest.mark.parametrize("stored", ["float16", "bfloat16", "in the config", "asked for"])
def test_other_dtypes(stored, family, copy_of, loads):
    if stored == "asked for":
        assert_as_loaded(copy_of(family), loads, dtype=torch.bfloat16)
    elif stored == "in the config":
        assert_as_loaded(copy_of(family, dtype="float16"), loads)
    else:
        dtype = getattr(torch, stored)
        folder = copy_of(family, lambda all_: {n: x.to(dtype) for n, x in all_.items()}, dtype=None)
        assert_as_loaded(folder, loads)


def test_shards_and_no_generation_config(load, tmp_path, loads):
    model, tokenizer = load("mbart")
    model.save_pretrained(tmp_path, max_shard_size="40KB")
    tokenizer.save_pretrained(tmp_path)
    assert len(list(tmp_path.glob("*.safetensors"))) > 3
    (tmp_path / "generation_config.json").unlink()
    config = json.loads((tmp_path / "config.json").read_text()) | {"no_repeat_ngram_size": 2}
    (tmp_path / "config.json").write_text(json.dumps(config))
    loads.clear()
    assert_as_loaded(tmp_path, loads)


@pytest.mark.parametrize("as_archive", [False, True])
@pytest.mark.parametrize("family", ["t5", "marian", "m2m100"])
def test_pickled_weights_in_either_format(family, as_archive, copy_of, load, loads):
    folder, state = copy_of(family), load(family)[0].state_dict()
    torch.save(state, folder / "pytorch_model.bin", _use_new_zipfile_serialization=as_archive)
    (folder / WEIGHTS).unlink()
    loads.clear()
    assert_as_loaded(folder, loads)


def renamed(old, *new):
    return lambda all_: {n: x for n, x in all_.items() if n != old} | dict.fromkeys(new, all_[old])


SHARED, SIDES = "model.shared.weight", [f"model.{x}coder.embed_tokens.weight" for x in ("en", "de")]
SPARE_BIAS = "decoder.block.0.layer.1.EncDecAttention.relative_attention_bias.weight"
AS_PEOPLE_STORE_THEM = {
    "every tied name": ("bart", renamed(SHARED, SHARED, *SIDES, "lm_head.weight")),
    "one side's name": ("bart", renamed(SHARED, SIDES[1])),
    "as MADLAD": ("flan", renamed("shared.weight", "decoder.embed_tokens.weight")),
    "no output bias": ("mbart", renamed("final_logits_bias")),
    "no head": (
        "bart", lambda all_: {n[6:]: x for n, x in all_.items() if n.startswith("model.")}
    ),
    "T5's spare bias": ("t5", lambda all_: all_ | {SPARE_BIAS: torch.ones(8, 3)}),
    "own positions": (
        "marian", lambda all_: all_ | {"model.encoder.embed_positions.weight": torch.rand(300, 40)}
    ),
}  # fmt: skip


@pytest.mark.parametrize(
    ("family", "edit"), AS_PEOPLE_STORE_THEM.values(), ids=AS_PEOPLE_STORE_THEM
)
def test_checkpoints_as_people_store_them(family, edit, copy_of, loads):
    assert_as_loaded(copy_of(family, edit), loads)


@pytest.mark.parametrize(
    "unusual", ["spare weight", "sides differ", "whole numbers", "config", "keyword"]
)
def test_anything_unusual_goes_through_transformers(unusual, copy_of, loads):
    edits = {
        "spare weight": lambda all_: all_ | {"spare": torch.ones(3)},
        "sides differ": lambda all_: all_ | {SIDES[0]: all_[SHARED] * 2},
        "whole numbers": lambda all_: all_ | {"steps": torch.ones(3, dtype=torch.int64)},
    }
    folder, options = copy_of("mbart", edits.get(unusual, dict)), {}
    if unusual == "config":
        options = {
            "config": transformers.AutoConfig.from_pretrained(folder, activation_function="relu")
        }
    elif unusual == "keyword":
        options = {"model_kwargs": {"activation_function": "relu"}}
    pipe = pipeline(TASK, folder, fallback=False, **options)
    assert len(loads) == 1
    found, slow = pipe(TEXTS, **OPTIONS), pipeline(TASK, folder, accelerator="none", **options)
    assert [each["score"] for each in found] == pytest.approx(
        [each["score"] for each in slow(TEXTS, **OPTIONS)], abs=1e-4
    )


def test_a_bug_in_the_direct_loader_is_no_slow_load(folder_of, monkeypatch):
    monkeypatch.setattr("accel_pipelines.weights.stored_model._tied", None)
    with pytest.raises(TypeError, match="not callable"):
        pipeline(TASK, folder_of("t5"))


def test_weights_of_another_shape_get_transformers_error(copy_of):
    folder = copy_of("bart", encoder_ffn_dim=90)
    with pytest.raises(Exception) as expected:
        transformers.AutoModelForSeq2SeqLM.from_pretrained(folder)
    with pytest.raises(expected.type):
        pipeline(TASK, folder)


def test_weights_that_change_while_they_are_packed_are_refused(copy_of, monkeypatch):
    folder, table = copy_of("t5"), CpuKernels.stack

    def rewriting(*args):
        (folder / WEIGHTS).write_bytes((folder / WEIGHTS).read_bytes())
        return table(*args)

    monkeypatch.setattr(CpuKernels, "stack", rewriting)
    with pytest.raises(OSError, match="were changed or removed"):
        pipeline(TASK, folder, precision="int8")


def test_a_pickled_pipeline_reads_the_files_again(folder_of, loads):
    pipe = pipeline(TASK, folder_of("marian"), **OPTIONS)
    assert pickle.loads(pickle.dumps(pipe))(TEXTS) == pipe(TEXTS)
    assert not loads


def test_new_permissions_or_links_are_no_change(copy_of, tmp_path):
    pipe = pipeline(TASK, folder := copy_of("t5"))
    (folder / WEIGHTS).chmod(0o400)
    (tmp_path / "backup").hardlink_to(folder / WEIGHTS)
    assert pipe._checkpoint.digest() == digests.weights_digest(pipe.model)


def test_a_model_that_a_caller_has_held_is_hashed_as_it_is(folder_of):
    stored, pipe = (pipeline(TASK, folder_of("t5")) for _ in range(2))
    pipe.model.shared.weight.data[7, 7] += 1
    assert stored._checkpoint.digest() != pipe._checkpoint.digest()


@pytest.mark.parametrize(
    ("pickled", "accelerator"), [(False, "auto"), (True, "auto"), (False, "none")]
)
def test_a_digest_is_remembered_until_the_weights_change(
    pickled, accelerator, copy_of, monkeypatch
):
    folder = copy_of("t5")
    tensors = {name: each.clone() for name, each in load_file(folder / WEIGHTS).items()}
    (folder / WEIGHTS).unlink()

    def digest_of_new_pipeline():
        return pipeline(TASK, folder, accelerator=accelerator)._checkpoint.digest()

    def save():
        if pickled:
            torch.save(tensors, folder / "pytorch_model.bin")
        else:
            save_file(tensors, folder / WEIGHTS, {"format": "pt"})

    save()
    first = digest_of_new_pipeline()
    with monkeypatch.context() as patch:
        patch.setattr(digests, "_tensor_digest", None)
        patch.setattr(ModelSource, "load", None)
        assert digest_of_new_pipeline() == first
    assert pipeline(TASK, folder, dtype="bfloat16")._checkpoint.digest() != first
    tensors["shared.weight"][7, 7] += 1
    save()
    assert digest_of_new_pipeline() != first


def test_a_hub_checkpoint_has_its_modules_digest(loads):
    pipe = pipeline("translation_en_to_de", "google-t5/t5-small")
    digest = pipe._checkpoint.digest()
    assert not loads
    assert digest == digests.weights_digest(pipe.model)
