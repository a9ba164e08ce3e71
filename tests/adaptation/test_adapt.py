"""`adapt` on small models of the real classes."""

import itertools
import json
import shutil
import time
from pathlib import Path

import pytest
import torch
import transformers
from safetensors.torch import load_file

from accel_pipelines import ResumeError, evaluate, pipeline, translate_texts
from accel_pipelines.adaptation import learner, training
from accel_pipelines.adaptation.learner import Learner
from accel_pipelines.translate.on_engine.sentence_model import ForcedTokens
from tests import prompted
from tests.adaptation.conftest import pairs

pytestmark = pytest.mark.filterwarnings("ignore:.*(can reveal|are doubtful|does not declare)")
PROMPT = "{text}:"


def chrf_of(folder, **keywords):
    sources, references = pairs(60)
    pipe = pipeline("translation", folder, num_beams=1, fallback=False, **keywords)
    return evaluate(pipe, sources, references, progress=False).results[0].chrf


@pytest.mark.parametrize("family", ["t5", "flan", "marian", "mbart50", "m2m100"])
def test_an_encoder_decoder_learns_and_remembers_its_pair(family, folder_of, tune):
    base = folder_of(family)
    with pytest.warns(UserWarning, match="can reveal the texts"):
        result = tune(base)
    assert result.folder == "tuned" and result.chrf_after > result.chrf_before
    assert chrf_of("tuned") > chrf_of(base, src_lang="en", tgt_lang="de")
    assert [each.name for each in Path().iterdir()] == ["tuned"]

    model = transformers.AutoModelForSeq2SeqLM.from_pretrained("tuned")
    tokenizer = transformers.AutoTokenizer.from_pretrained("tuned")
    prefix, text = "river " * (family in ("t5", "flan")), "river far light"
    inputs = tokenizer(prefix + text, return_tensors="pt")
    [stock] = model.generate(**inputs, num_beams=1, max_new_tokens=40)
    [ours] = translate_texts("tuned", [text], num_beams=1, max_new_tokens=40)
    assert ours == tokenizer.decode(stock, skip_special_tokens=True).strip()


def test_another_pair_still_works_and_draws_a_warning(folder_of, tune):
    tune(folder_of("t5"))
    with pytest.warns(UserWarning, match="adapted for en to de"):
        assert pipeline("translation_en_to_fr", "tuned").prefix == "stone "


def test_a_decoder_learns_through_lora_and_remembers_its_prompt(folder_of, tune):
    base = prompted.copy_of(folder_of("llama"), "base")
    result = tune(base, prompt=PROMPT)
    assert result.folder and not list(Path("tuned").glob("adapter*"))
    before, after = (load_file(f"{each}/model.safetensors") for each in (base, "tuned"))
    changed = {name for name in before if not before[name].equal(after[name])}
    assert before.keys() == after.keys() and changed == {
        name for name in before if "_proj.w" in name
    }
    assert chrf_of("tuned") > chrf_of(base, src_lang="en", tgt_lang="de", prompt=PROMPT)


@pytest.mark.parametrize("family", ["t5", "marian", "mbart", "llama"])
def test_the_loss_is_transformers_own_over_the_tokens_that_are_kept(family, load):
    model, _ = load(family)
    batch = [ForcedTokens([5, 6, 7], [2, 9], [10, 11, 4]), ForcedTokens([8], [2], [12, 4])]
    kept = [4, 10, 11, 12, 13]

    def stock(tokens):
        losses = []
        for source, given, output in batch:
            read = torch.tensor([given + output[:-1]])
            inputs = {"input_ids": read}
            if model.config.is_encoder_decoder:
                inputs = {"input_ids": torch.tensor([source]), "decoder_input_ids": read}
            scores = model(**inputs).logits[0, len(given) - 1 :]
            losses += scores[:, tokens].logsumexp(1) - scores[range(len(output)), output]
        return sum(losses).item() / len(losses)

    expected = stock(slice(None)), stock(kept)
    trainable = model if model.config.is_encoder_decoder else learner.with_lora(model)
    for vocabulary, loss in zip([None, kept], expected, strict=True):
        with (own := Learner(trainable, vocabulary)).learning():
            assert own.loss(batch).item() == pytest.approx(loss, rel=1e-4)
    assert stock(slice(None)) == pytest.approx(expected[0], rel=1e-5)


@pytest.mark.parametrize("family", ["marian", "llama"])
def test_bfloat16_and_recomputed_activations_learn_too(family, folder_of, tune, monkeypatch):
    monkeypatch.setattr(learner, "has_fast_bfloat16", lambda _: True)
    monkeypatch.setattr(learner, "_MOST_KEPT_ACTIVATIONS", 0)
    base, prompt = folder_of(family), PROMPT if family == "llama" else None
    assert tune(prompted.copy_of(base, "base") if prompt else base, prompt=prompt).gain.value > 0


def stop_at(monkeypatch, *steps):
    step, numbers = Learner.step, itertools.count()

    def stopping(*arguments):
        if next(numbers) in steps:
            raise KeyboardInterrupt
        return step(*arguments)

    monkeypatch.setattr(Learner, "step", stopping)
    monkeypatch.setattr(training, "_SECONDS_BETWEEN_SAVES", 0)
    monkeypatch.setattr(training, "_SHARE_FOR_SAVING", 1e9)


@pytest.mark.version_independent
def test_a_stopped_run_carries_on_to_the_same_weights(folder_of, tune, monkeypatch):
    tune(base := folder_of("marian"), "whole")
    stop_at(monkeypatch, 3, 14)
    for _ in range(2):
        with pytest.raises(KeyboardInterrupt):
            tune(base)
    assert not Path("tuned").exists()
    with pytest.raises(ResumeError, match=r"the translations have changed.*restart=True"):
        tune(base, texts=pairs(150))
    with pytest.raises(ResumeError, match="the model has changed"):
        tune(folder_of("t5"))
    shutil.copytree(".tuned.adapting", ".damaged.adapting")
    Path(".damaged.adapting/state.pt").write_bytes(b"PK")
    with pytest.raises(ResumeError, match=r"state\.pt is damaged"):
        tune(base, "damaged")
    assert tune(base, "damaged", restart=True).resumed_steps == 0
    assert tune(base).resumed_steps == 13
    assert len({Path(each, "model.safetensors").read_bytes() for each in ("whole", "tuned")}) == 1


@pytest.mark.version_independent
def test_minutes_bound_a_run_whose_rate_still_falls(folder_of, tune, monkeypatch):
    """Only a step takes time."""
    step, now, rates = Learner.step, [0.0], []

    def slow(own, batch, rate):
        now[0] += 6
        rates.append(rate)
        return step(own, batch, rate)

    monkeypatch.setattr(Learner, "step", slow)
    monkeypatch.setattr(time, "monotonic", lambda: now.__setitem__(0, now[0] + 1e-6) or now[0])
    result = tune(folder_of("marian"), minutes=1)
    assert len(rates) == 10 and rates[-1] < 0.15 and result.seconds < 61
    with pytest.raises(ValueError, match="no time to learn"):
        tune(folder_of("marian"), "other", minutes=1e-9)
    assert not Path(".other.adapting").exists()


@pytest.mark.version_independent
def test_it_stops_at_its_best_and_writes_no_worse_model(folder_of, tune, monkeypatch):
    check, scores = training.Training._check, []

    def ruinous_after_one_epoch(own):
        check(own)
        scores.append(own.position.best_chrf)
        for group in own._learner.optimizer.param_groups:
            group["rate"] *= 100

    with monkeypatch.context() as patch:
        patch.setattr(training.Training, "_check", ruinous_after_one_epoch)
        result = tune(folder_of("marian"))
    assert result.epochs == 2 and scores == [result.chrf_after] * 2
    assert chrf_of("tuned") > chrf_of(folder_of("marian"))

    monkeypatch.setattr(learner, "_RELATIVE_RATE", 5)
    result = tune(folder_of("marian"), "worse")
    assert result.folder is None and "nothing was written" in str(result)
    assert [each.name for each in Path().iterdir()] == ["tuned"]


@pytest.mark.version_independent
def test_only_an_adapted_model_is_ever_replaced(folder_of, tune):
    base = shutil.copytree(folder_of("marian"), "base")
    shutil.copytree(base, "other")
    first = tune(base)
    for output, options, cause in [
        ("base", {"overwrite": True}, "the model itself"),
        ("other", {"overwrite": True}, "no adapted model"),
        ("tuned", {}, "overwrite=True"),
    ]:
        with pytest.raises(FileExistsError, match=cause):
            tune(base, output, **options)
    (notes := Path("tuned/notes.txt")).write_text("Mine")
    with pytest.raises(FileExistsError, match=r"also holds notes\.txt"):
        tune(base, overwrite=True)
    notes.unlink()
    second = tune(base, texts=pairs(150), overwrite=True)
    stored = json.loads(Path("tuned/adaptation.json").read_text())
    assert stored["sentences"] == second.sentences < first.sentences


@pytest.mark.gpu
@pytest.mark.parametrize("family", ["t5", "marian", "mbart50", "llama"])
@pytest.mark.parametrize("later", ["cuda", "cpu"])
def test_a_run_takes_the_gpu_and_carries_on_anywhere(family, later, folder_of, tune, monkeypatch):
    base, prompt, devices = folder_of(family), PROMPT if family == "llama" else None, []
    base, loss = prompted.copy_of(base, "base") if prompt else base, Learner.loss
    monkeypatch.setattr(Learner, "loss", lambda *a: devices.append((x := loss(*a)).device) or x)
    stop_at(monkeypatch, 3)
    with pytest.raises(KeyboardInterrupt):
        tune(base, prompt=prompt)
    assert tune(base, prompt=prompt, device=later).resumed_steps == 3
    assert (devices[0].type, devices[-1].type) == ("cuda", later)
    before = chrf_of(base, src_lang="en", tgt_lang="de", prompt=prompt, device="cpu")
    assert chrf_of("tuned", device="cpu") > before
