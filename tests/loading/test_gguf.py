"""A path to a GGUF file loads as transformers' `gguf_file=` does."""

import json
import shutil

import gguf
import numpy as np
import pytest
import transformers

from accel_pipelines import pipeline, translate_file
from accel_pipelines.cli.trial import Trial, _build
from accel_pipelines.translate.prompts.known_translators import translator_name

GREEDY = {"max_new_tokens": 6, "do_sample": False}
TEXTS = ["far blue sky", "The station is"]


def write_llama(file, tokenizer, seed):
    """Of one small layer with random weights, in Q8_0."""
    stored = json.loads(tokenizer.backend_tokenizer.to_str())["model"]
    tokens, writer = (
        tokenizer.convert_ids_to_tokens(range(600)),
        gguf.GGUFWriter(file, "llama"),
    )
    for name, value in {
        "name": "small", "block_count": 1, "context_length": 512, "embedding_length": 64,
        "feed_forward_length": 64, "head_count": 2, "head_count_kv": 2, "vocab_size": len(tokens),
        "layer_norm_rms_eps": 1e-5, "rope_dimension_count": 32, "tokenizer_model": "gpt2",
        "tokenizer_pre": "smollm", "token_list": tokens, "bos_token_id": 1, "eos_token_id": 2,
        "token_merges": [" ".join(pair) for pair in stored["merges"] if "".join(pair) in tokens],
        "token_types": [3 if n in tokenizer.added_tokens_decoder else 1 for n in range(600)],
        "chat_template": tokenizer.chat_template,
    }.items():  # fmt: skip
        getattr(writer, f"add_{name}")(value)
    choose, kind = np.random.default_rng(seed), gguf.GGMLQuantizationType.Q8_0
    matrices = "attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"
    for name, rows in {"token_embd": len(tokens), **{f"blk.0.{n}": 64 for n in matrices}}.items():
        weight = gguf.quantize(choose.normal(0, 0.5, (rows, 64)).astype(np.float32), kind)
        writer.add_tensor(f"{name}.weight", weight, raw_dtype=kind)
    for name in "blk.0.attn_norm", "blk.0.ffn_norm", "output_norm":
        writer.add_tensor(f"{name}.weight", np.ones(64, np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return file


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("downloads")
    tokenizer = transformers.AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")
    names = "small-Q8_0.gguf", "Hunyuan-MT-7B.Q8_0.gguf"
    return [write_llama(folder / name, tokenizer, seed) for seed, name in enumerate(names)]


def test_it_gives_transformers_text_on_the_engine(files):
    file, keywords = files[0], {"gguf_file": files[0].name}
    stock = transformers.pipeline("text-generation", str(file.parent), model_kwargs=keywords)
    pipe = pipeline(model=file, fallback=False)
    assert pipe(TEXTS, **GREEDY) == stock(TEXTS, **GREEDY)
    assert pipe.acceleration.used == "engine"


def test_a_translator_is_known_by_the_files_name(files):
    pipe = pipeline("translation_en_to_de", files[1], precision="int4", fallback=False)
    assert translator_name(pipe.model.config) == files[1].name


def test_a_job_takes_one(files, tmp_path):
    (source := tmp_path / "in.txt").write_text("Good morning.\n")
    translate_file(files[0], source, tmp_path / "out.txt", src_lang="en", tgt_lang="de", **GREEDY)
    assert (tmp_path / "out.txt").read_text().count("\n") == 1


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"no file .*gone\.gguf"):
        pipeline("text-generation", tmp_path / "gone.gguf")


def test_another_models_files_beside_it_change_nothing(files, folder_of, tmp_path):
    beside = shutil.copy(files[0], shutil.copytree(folder_of("gpt2"), tmp_path / "mixed"))
    found, expected = (pipeline("text-generation", file) for file in (beside, files[0]))
    assert found(TEXTS, **GREEDY) == expected(TEXTS, **GREEDY)


@pytest.mark.parametrize("kept", [0, 0.001, 0.1, 0.9])
def test_a_cut_file_is_named(kept, files, tmp_path):
    whole = files[0].read_bytes()
    (cut := tmp_path / "cut.gguf").write_bytes(whole[: int(kept * len(whole))])
    with pytest.raises(OSError, match=r"cut\.gguf is cut short"):
        pipeline("text-generation", cut)


def test_bench_has_a_stock_pipeline_for_it(files):
    assert _build(Trial("text-generation", str(files[0]), {}, stock=True))(TEXTS[0], **GREEDY)
