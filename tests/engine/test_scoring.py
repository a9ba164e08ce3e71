"""Teacher forcing, against the model's own forward pass."""

import random

import pytest
import torch
import transformers

from accel_pipelines import pipeline
from accel_pipelines.engine.request import Prompt
from accel_pipelines.kernels.reference.backend import ReferenceKernels


def scores_of(pipe, prompts, outputs):
    return pipe._runner.score(prompts, outputs, lambda _, scores: scores)


def rows(seed):
    generator = random.Random(seed)
    return [
        [generator.randrange(5, 40) for _ in range(generator.randint(1, 24))] for _ in range(40)
    ]


@pytest.mark.parametrize(
    ("family", "accelerator"),
    [
        ("t5", "auto"),
        ("bart", "torchscript"),
        ("marian", "reference"),
        pytest.param("bart", "ipex", marks=pytest.mark.ipex),
    ],
)
def test_probabilities_and_cross_attention(family, accelerator, folder_of, monkeypatch):
    if accelerator == "reference":
        kernels = ReferenceKernels(torch.float32, torch.device("cpu")), ()
        monkeypatch.setattr(
            "accel_pipelines.dropin.accelerators.engine.kernels_for", lambda *_: kernels
        )
        accelerator = "torchscript"
    folder = folder_of(family)
    pipe = pipeline("text2text-generation", folder, accelerator=accelerator, fallback=False)
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(folder, attn_implementation="eager")
    prompts = [
        Prompt(at, own, 0, prompt_tokens=[4, 3][: 1 + at % 2]) for at, own in enumerate(rows(0))
    ]
    found = scores_of(pipe, prompts, outputs := rows(1))
    for prompt, output, scores in zip(prompts, outputs, found, strict=True):
        source, read = (
            torch.tensor([prompt.source]),
            torch.tensor([[*prompt.prompt_tokens, *output[:-1]]]),
        )
        with torch.no_grad():
            stock = model(source, decoder_input_ids=read, output_attentions=True)
        expected = stock.logits[0, -len(output) :].log_softmax(1)[range(len(output)), output]
        assert scores.log_probabilities == pytest.approx(expected.numpy(), abs=1e-3)
        attention = torch.cat(stock.cross_attentions)[:, :, -len(output) :]
        assert scores.attention == pytest.approx(attention.numpy(), abs=1e-4)
    [alone] = scores_of(pipe, prompts[7:8], outputs[7:8])
    assert accelerator != "auto" or (alone.log_probabilities == found[7].log_probabilities).all()


def test_a_decoder_only_model(folder_of):
    prompts = [Prompt(at, (), 0, prompt_tokens=[7, 8, 9, *own]) for at, own in enumerate(rows(0))]
    ours, stock = (
        scores_of(
            pipeline("translation_en_to_de", folder_of("llama"), accelerator=each), prompts, rows(1)
        )
        for each in ("auto", "none")
    )
    for one, other in zip(ours, stock, strict=True):
        assert one.log_probabilities == pytest.approx(other.log_probabilities, abs=1e-3)
