"""Each GPU path, against transformers on the CPU. Only Whisper's tokenizer is downloaded."""

import random

import pytest
import torch
import transformers

from accel_pipelines import optimize, pipeline, translate_file
from accel_pipelines.vocabulary import reduce_train_vocab
from tests import tiny, tiny_decoders
from tests.answers import assert_stock_answers, stock_pipeline
from tests.engine import test_decoders
from tests.engine.test_generate import TEXTS, common_tokens, random_options
from tests.reference import assert_matches_generate, texts_of
from tests.speech import ASR, sounds
from tests.tiny import sentences
from tests.tiny_heads import AUTO_CLASSES

pytestmark = pytest.mark.gpu
GPU, SEQ2SEQ = "cuda", "text2text-generation"
SCORED = {"num_beams": 1, "return_scores": True, "max_new_tokens": 6}


def on_gpu(task, model, **options):
    pipe = pipeline(task, model, device=GPU, fallback=False, **options)
    assert pipe.device.type == GPU
    return pipe


@pytest.mark.parametrize("family", tiny.FAMILIES)
def test_seq2seq_has_generates_answers(family, folder_of, load):
    pipe, (model, tokenizer) = on_gpu(SEQ2SEQ, folder_of(family)), load(family)
    for beams in 1, 4:
        assert_matches_generate(pipe, model, TEXTS, num_beams=beams, max_new_tokens=30)
    choose, common = random.Random(family), common_tokens(pipe)
    for round_ in range(8):
        options = random_options(choose, common, tokenizer.eos_token_id)
        assert_matches_generate(pipe, model, sentences(3, round_), **options)


@pytest.mark.parametrize("precision", ["float16", "bfloat16"])
@pytest.mark.parametrize("family", ["t5", "flan", "marian", "mbart"])
def test_half_precisions_are_close_but_really_used(family, precision, folder_of):
    exact, half = (
        on_gpu(SEQ2SEQ, folder_of(family), precision=each)(sentences(40), **SCORED)
        for each in ("float32", precision)
    )
    pairs = zip(exact, half, strict=True)
    same = [abs(a["score"] - b["score"]) for a, b in pairs if texts_of([a]) == texts_of([b])]
    assert len(same) >= 30 and 1e-5 < max(same) < 0.15


def test_the_gpu_is_the_default_but_for_int8(folder_of):
    assert pipeline(SEQ2SEQ, folder_of("bart")).device.type == GPU
    assert pipeline(SEQ2SEQ, folder_of("bart"), precision="int8").device.type == "cpu"


def test_sampling_is_seeded(folder_of):
    pipe = on_gpu(SEQ2SEQ, folder_of("t5"), do_sample=True, temperature=3.0, max_new_tokens=8)
    found = []
    for seed in 1, 1, 2:
        transformers.set_seed(seed)
        found.append(pipe(TEXTS))
    assert found[0] == found[1] != found[2]


@pytest.mark.parametrize("family", tiny_decoders.FAMILIES)
def test_decoders_have_generates_answers(family, folder_of, load):
    pipe = on_gpu("text-generation", folder_of(family), accelerator="torchscript")
    for beams in 1, 3:
        options = {"num_beams": beams, **test_decoders.GREEDY}
        expected = test_decoders.generated(*load(family), test_decoders.TEXTS, **options)
        assert test_decoders.tokens_from(pipe, test_decoders.TEXTS, **options) == expected


@pytest.mark.parametrize("times", [True, "word"])
def test_whisper_has_stocks_answers(times, whisper_of):
    folder, audio = whisper_of("multilingual"), sounds(9, 3, 6)
    options = {"return_timestamps": times, "generate_kwargs": {"max_new_tokens": 12}}
    expected = transformers.pipeline(ASR, folder, device="cpu")(audio, **options)
    assert on_gpu(ASR, folder)(audio, **options) == expected


@pytest.mark.parametrize("accelerator", ["auto", "bettertransformer", "torchscript", "compile"])
@pytest.mark.parametrize("task", AUTO_CLASSES)
def test_each_task_has_stocks_answers(task, accelerator, head_of):
    kind = {"image-classification": "vit", "text-generation": "gpt2"}.get(task, "bert")
    folder = head_of(task, kind)
    pipe = pipeline(task, folder, device=GPU, accelerator=accelerator)
    assert_stock_answers(pipe, stock_pipeline(task, folder, device="cpu"), task)
    assert pipe.acceleration.used == accelerator.replace("auto", "none")


@pytest.mark.parametrize("kind", ["modernbert", "mpnet", "deberta-v2"])
def test_fused_layers_with_relative_positions(kind, head_of):
    folder = head_of(task := "feature-extraction", kind)
    pipe = on_gpu(task, folder, accelerator="bettertransformer")
    assert_stock_answers(pipe, stock_pipeline(task, folder, device="cpu"), task)


def test_an_optimized_model_generates_on_its_device(load):
    model, tokenizer = load("marian")
    inputs = tokenizer(sentences(5), padding=True, return_tensors="pt").to(GPU)
    expected = model.to(GPU).generate(**inputs, num_beams=3, max_new_tokens=12)
    found = optimize(model, fallback=False).generate(**inputs, num_beams=3, max_new_tokens=12)
    assert torch.equal(found, expected)


def test_a_write_through_data_reaches_the_engine(load):
    model, tokenizer = load("bart")
    pipe = on_gpu(SEQ2SEQ, model.to(GPU), tokenizer=tokenizer)
    before = pipe("far", **SCORED)
    model.final_logits_bias.data[0, 9] = 50
    assert pipe("far", **SCORED) != before
    assert_matches_generate(pipe, model.cpu(), ["far"], num_beams=2, max_new_tokens=6)


@pytest.mark.parametrize("devices", [(GPU, "cpu"), ("cpu", GPU)])
def test_an_export_moves_between_devices(devices, folder_of, tmp_path):
    pipe = pipeline("translation_en_to_de", folder_of("t5"), device=devices[0])
    pipe.export(tmp_path)
    assert pipeline(model=tmp_path, device=devices[1], fallback=False)(TEXTS) == pipe(TEXTS)


def test_a_job_places_tags_and_ranks_as_on_a_cpu(folder_of, tmp_path):
    page = "".join(f"<p>Far <b>{each}</b> blue.</p>\n" for each in sentences(12))
    (tmp_path / "page.html").write_text(page)
    for name, device in ("ours", GPU), ("host", "cpu"):
        pipe = pipeline("translation_en_to_de", folder_of("marian"), device=device)
        pipe.model.generation_config.max_length = 40
        files = [tmp_path / each for each in ("page.html", f"{name}.html", f"{name}.csv")]
        translate_file(pipe, *files[:2], review=files[2], progress=False)
    assert (tmp_path / "ours.html").read_text() == (tmp_path / "host.html").read_text() != page
    assert (tmp_path / "ours.csv").read_text().count("\n") > 1


def test_a_reduced_vocabulary_trains_and_comes_back(load):
    model, tokenizer = load("t5")
    table = model.to(GPU).get_input_embeddings().weight.detach().clone()
    [far, _], [blue, _] = tokenizer(["far", "blue"]).input_ids
    with reduce_train_vocab(model, tokenizer, ["far"]):
        assert len(model.get_input_embeddings().weight) < len(table)
        tokens = tokenizer("far", return_tensors="pt").input_ids.to(GPU)
        model(tokens, labels=tokens).loss.backward()
        torch.optim.SGD(model.parameters(), 0.1).step()
    after = model.get_input_embeddings().weight
    assert torch.equal(after[blue], table[blue]) and not torch.equal(after[far], table[far])
