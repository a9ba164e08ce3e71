"""With the real IPEX."""

import contextlib
import importlib
import runpy
from functools import partial
from pathlib import Path

import pytest
import torch
import transformers

from accel_pipelines import UnsupportedError, optimize, pipeline
from tests.answers import TEXTS, assert_same, assert_stock_answers
from tests.reference import assert_matches_generate, texts_of
from tests.tiny import FAMILIES
from tests.tiny_decoders import prompts, those_installed

pytestmark = pytest.mark.ipex
CLASSIFY, TEXT_TO_TEXT = "text-classification", "text2text-generation"
EXAMPLES = Path(__file__).parents[2] / "examples"
HAS_BFLOAT16 = torch.ops.mkldnn._is_mkldnn_bf16_supported()
HAS_AMX = "amx_tile" in Path("/proc/cpuinfo").read_text()


def operators_in(run):
    every_thread = torch.profiler._ExperimentalConfig(profile_all_threads=True)
    with torch.profiler.profile(experimental_config=every_thread) as profile:
        run()
    return {event.name for event in profile.events()}


def ipex_products(operators):
    """Importing IPEX may replace others of torch's operators for everyone, such as `cat`."""
    return [name for name in operators if "ipex" in name and "linear" in name]


def unless_the_cpu_lacks_bfloat16():
    if HAS_BFLOAT16:
        return contextlib.nullcontext()
    return pytest.raises(UnsupportedError, match="AVX-512")


def test_t5_small_translates_on_ipexs_operators():
    pipe = pipeline(
        "translation_en_to_de", "google-t5/t5-small", accelerator="ipex", fallback=False
    )
    assert texts_of(pipe("Good morning.")) == ["Guten Morgen."]
    assert any('"auto" is faster' in note for note in pipe.acceleration.notes)
    operators = operators_in(lambda: pipe("Good morning."))
    assert "ipex_prepack::linear_run" in operators
    assert not {"accel_pipelines::linear", "accel_pipelines::layers"} & set(operators)


@pytest.mark.parametrize(
    "family", [each for each in FAMILIES if each in ("flan", "bart", "marian")]
)
def test_families_match_generate_whatever_the_batch(family, folder_of, load):
    pipe = pipeline(TEXT_TO_TEXT, folder_of(family), accelerator="ipex", fallback=False)
    assert_matches_generate(pipe, load(family)[0], TEXTS, num_beams=3, max_length=12)


@pytest.mark.parametrize("family", those_installed("granite_moe", "qwen35", "gemma4"))
def test_decoders_with_experts_states_or_shared_keys(family, folder_of):
    pipe = pipeline("text-generation", folder_of(family), accelerator="ipex", fallback=False)
    stock, texts = transformers.pipeline("text-generation", folder_of(family)), prompts(4)
    options = {"do_sample": False, "num_beams": 2, "max_new_tokens": 8}
    assert pipe(texts, **options) == stock(texts, **options)
    assert ipex_products(operators_in(lambda: pipe(texts[0], **options)))


def test_the_thread_count_changes_no_bit():
    one, many = (
        pipeline("translation_en_to_de", "google-t5/t5-small", accelerator="ipex", threads=threads)
        for threads in (1, 8)
    )
    text = "Where is the station?"
    assert one(text, return_scores=True) == many(text, return_scores=True)


def test_bfloat16(folder_of, head_of):
    options = {"accelerator": "ipex", "precision": "bfloat16", "fallback": False}
    for task, model in (TEXT_TO_TEXT, folder_of("t5")), (CLASSIFY, head_of(CLASSIFY, "bert")):
        scored = {"return_scores": True} if task == TEXT_TO_TEXT else {}
        with unless_the_cpu_lacks_bfloat16():
            pipe, exact = (
                pipeline(task, model, **options, **scored),
                pipeline(task, model, **scored),
            )
            assert 1e-6 < abs(pipe("far")[0]["score"] - exact("far")[0]["score"]) < 0.2
            assert ipex_products(operators_in(partial(pipe, "far")))


def test_int8_runs_on_our_kernels_and_says_so(folder_of, head_of):
    for task, model in (TEXT_TO_TEXT, folder_of("t5")), (CLASSIFY, head_of(CLASSIFY, "bert")):
        pipe = pipeline(task, model, accelerator="ipex", precision="int8", fallback=False)
        assert pipe.acceleration.precision == "int8"
        assert "our own kernels" in pipe.acceleration.notes[0]
        assert pipe.acceleration.used in ("engine", "bettertransformer")
        assert not ipex_products(operators_in(partial(pipe, "far")))


@pytest.mark.parametrize("jit", [True, False])
def test_an_encoder_with_and_without_the_trace(jit, head_of):
    importlib.import_module("intel_extension_for_pytorch")  # That alone changes stock's last bits.
    stock = transformers.pipeline(CLASSIFY, head_of(CLASSIFY, "bert"))
    before = stock(TEXTS)
    options = {"accelerator": "ipex", "accelerator_options": {"jit": jit}, "fallback": False}
    pipe = pipeline(CLASSIFY, stock.model, **options)
    assert_stock_answers(pipe, stock, CLASSIFY)
    operators = operators_in(lambda: pipe(TEXTS))
    assert ipex_products(operators)
    assert ("forward" in operators) == jit
    assert_same(stock(TEXTS), before, 0)


def test_the_notes_say_where_auto_is_faster(folder_of, head_of):
    def says_so(task, model, precision="float32"):
        pipe = pipeline(task, model, accelerator="ipex", precision=precision, fallback=False)
        return any('"auto" is faster' in note for note in pipe.acceleration.notes)

    assert says_so(CLASSIFY, head_of(CLASSIFY, "bert"))
    assert says_so("text-generation", folder_of("llama"))
    assert not says_so(CLASSIFY, head_of(CLASSIFY, "albert"))
    with unless_the_cpu_lacks_bfloat16():
        assert says_so(TEXT_TO_TEXT, folder_of("t5"), "bfloat16") != HAS_AMX


def test_compile_with_the_ipex_backend(head_of):
    folder = head_of(CLASSIFY, "distilbert")
    options = {"accelerator": "compile", "accelerator_options": {"backend": "ipex"}}
    pipe = pipeline(CLASSIFY, folder, fallback=False, **options)
    assert_stock_answers(pipe, transformers.pipeline(CLASSIFY, folder), CLASSIFY)


def test_a_trained_model_saves_and_reloads(load, tmp_path):
    model, tokenizer = load("t5")
    batch = tokenizer(TEXTS, text_target=TEXTS[::-1], padding=True, return_tensors="pt")
    model, optimizer = optimize(model, "ipex", torch.optim.AdamW(model.parameters(), 1e-2))
    first = model(**batch).loss.item()
    for _ in range(5):
        model(**batch).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    last = model(**batch).loss.item()
    assert last < first and model.acceleration.used == "ipex"
    model.save_pretrained(tmp_path)
    reloaded = transformers.AutoModelForSeq2SeqLM.from_pretrained(tmp_path)
    assert reloaded(**batch).loss.item() == pytest.approx(last, abs=1e-4)


def test_the_fine_tuning_examples_loss_falls(tmp_path):
    losses = runpy.run_path(str(EXAMPLES / "ipex_fine_tune.py"))["fine_tune"](str(tmp_path))
    assert losses[-1] < 0.7 * losses[0]


def test_the_question_answering_example(capsys):
    runpy.run_path(str(EXAMPLES / "ipex_question_answering.py"), run_name="__main__")
    printed = capsys.readouterr().out
    assert "used='ipex'" in printed and "midnight" in printed
