"""Against transformers 4.57's own pipelines, live."""

import pytest
import torch
import transformers

from accel_pipelines import pipeline
from tests.tiny import sentences

pytestmark = pytest.mark.transformers4
TEXTS = sentences(4)


def plain(result):
    if isinstance(result, dict):
        return {key: plain(value) for key, value in result.items()}
    if isinstance(result, torch.Tensor):
        return result.tolist()
    return result if isinstance(result, str) else [plain(each) for each in result]


@pytest.mark.parametrize(
    ("task", "family", "built_with"),
    [
        ("translation_en_to_de", "t5", {}),
        ("summarization", "t5", {}),
        ("text2text-generation", "flan", {"repetition_penalty": 1.5, "num_beams": 3}),
        ("summarization", "bart", {"max_length": 12}),
        ("summarization", "pegasus", {}),
        ("translation", "marian", {}),
        ("translation", "mbart", {"src_lang": "fr_XX", "tgt_lang": "de_DE"}),
        ("translation", "mbart50", {"src_lang": "fr_XX", "tgt_lang": "de_DE"}),
        ("translation_fr_to_de", "m2m100", {}),
        ("translation", "nllb", {"src_lang": "fra_Latn", "tgt_lang": "deu_Latn"}),
    ],
)
def test_same_results(task, family, built_with, folder_of):
    ours = pipeline(task, folder_of(family), fallback=False, **built_with)
    stock = transformers.pipeline(task, folder_of(family), **built_with)
    for options in [
        {},
        {"num_beams": 1, "max_new_tokens": 7},
        {"num_return_sequences": 3, "return_tensors": True, "max_new_tokens": 20},
        {"truncation": True, "clean_up_tokenization_spaces": True, "max_new_tokens": 20},
        {"generation_config": transformers.GenerationConfig(num_beams=2, max_new_tokens=5)},
    ]:
        assert plain(ours(TEXTS[0], **options)) == plain(stock(TEXTS[0], **options)), options
        assert plain(ours(TEXTS, **options)) == plain(stock(TEXTS, **options)), options
    lazily = [plain(pipe((text for text in TEXTS), max_new_tokens=9)) for pipe in (ours, stock)]
    assert lazily[0] == lazily[1]


def test_same_defaults_beside_a_models_generation_config(load):
    model, tokenizer = load("bart")
    model.generation_config.update(num_beams=6, max_length=33, no_repeat_ngram_size=2)
    ours, stock = (
        make("summarization", model, tokenizer=tokenizer).generation_config
        for make in (pipeline, transformers.pipeline)
    )
    assert ours.to_diff_dict() == stock.to_diff_dict()


def test_t5_small():
    texts = ["Good morning.", "The committee will meet again on Thursday, weather permitting."]
    for task in "translation_en_to_de", "translation_en_to_ro", "summarization":
        ours = pipeline(task, "google-t5/t5-small", fallback=False)
        assert ours(texts) == transformers.pipeline(task, "google-t5/t5-small")(texts)
