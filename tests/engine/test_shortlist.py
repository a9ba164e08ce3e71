"""Shortlists: building, storing, and scoring only their tokens."""

import json
import pickle
from pathlib import Path

import pytest
import torch
import transformers

from accel_pipelines import (
    AccelerationWarning,
    BadRowError,
    ResumeError,
    Shortlist,
    build_shortlist,
    pipeline,
    translate_file,
)
from accel_pipelines.cli.main import main
from tests import tiny

TASK, TEXTS = "text2text-generation", tiny.sentences(8, seed=5)
SHAPE = {"return_tensors": True, "return_scores": True, "max_new_tokens": 12}


def listed(folder, size=6):
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    return build_shortlist(tokenizer, tiny.sentences(40), size)


def results(pipe, texts=TEXTS, **options):
    return [
        (r["generated_token_ids"].tolist(), r["score"]) for r in pipe(texts, **SHAPE, **options)
    ]


def test_the_commonest_tokens_of_an_iterator(load):
    _, tokenizer = load("bart")
    texts = ["so blue blue blue far far river", "blue"]
    blue, far = (tokenizer(f" {w}", add_special_tokens=False).input_ids for w in ("blue", "far"))
    assert build_shortlist(tokenizer, iter(texts), size=2).tokens == tuple(sorted(blue + far))
    for bad, size in ("one text", 9), ([], 9), (["far", None], 9), (texts, 0):
        with pytest.raises((TypeError, ValueError)):
            build_shortlist(tokenizer, bad, size)


@pytest.mark.parametrize("family", ["t5", "flan", "bart", "mbart50", "marian", "m2m100"])
def test_the_answers_are_generates_with_other_tokens_hidden(family, folder_of, load):
    shortlist, (model, tokenizer) = listed(folder_of(family)), load(family)
    pipe = pipeline(TASK, folder_of(family), shortlist=shortlist, fallback=False)
    special = {*tokenizer.all_special_ids, *getattr(tokenizer, "lang_code_to_id", {}).values()}
    unlisted = sorted(set().union(*tokenizer(TEXTS).input_ids) - {*shortlist.tokens} - special)
    assert pipe.acceleration.shortlist == len({*shortlist.tokens, *special})

    def hide(module, inputs, logits):
        others = sorted({*range(logits.shape[-1])} - allowed)
        return logits.index_fill(-1, torch.tensor(others), -torch.inf)

    model.lm_head.register_forward_hook(hide)
    reference = pipeline(TASK, model, tokenizer=tokenizer, accelerator="none")
    slow = pipeline(TASK, folder_of(family), shortlist=shortlist, accelerator="none")
    for options in (
        {"num_beams": 1, "repetition_penalty": 1.3, "forced_bos_token_id": unlisted[0]},
        {"num_beams": 3, "no_repeat_ngram_size": 2, "eos_token_id": unlisted[1]},
        {"num_beams": 2, "suppress_tokens": unlisted[:2], "bad_words_ids": [unlisted[2:4]]},
    ):
        forced = {options[name] for name in options if name.endswith("_token_id")}
        both = zip(results(pipe, **options), results(slow, **options), strict=True)
        for text, ours in zip(TEXTS, both, strict=True):
            allowed = {*shortlist.tokens, *special, *forced, *tokenizer(text).input_ids}
            [(tokens, score)] = results(reference, [text], **options)
            assert list(ours) == [(tokens, pytest.approx(score, abs=1e-4))] * 2
    assert results(pipe) != results(pipeline(TASK, folder_of(family)))


@pytest.mark.parametrize("precision", ["float32", "bfloat16", "int8"])
def test_a_result_does_not_depend_on_its_batch(precision, folder_of):
    folder, texts = folder_of("marian"), tiny.sentences(40)
    pipe = pipeline(TASK, folder, shortlist=listed(folder), precision=precision)
    assert results(pipe, texts) == results(pipe, texts, batch_size=1)
    assert results(pipe, texts) == results(pickle.loads(pickle.dumps(pipe)), texts[::-1])[::-1]


def test_sampling_and_processors_keep_to_the_list(folder_of):
    shortlist = listed(folder_of("t5"), 3)
    pipe = pipeline(TASK, folder_of("t5"), shortlist=shortlist, num_beams=1)
    allowed = {*shortlist.tokens, *pipe.tokenizer.all_special_ids, *pipe.tokenizer("far").input_ids}
    found = results(pipe, ["far", "blue zebra"] * 9, do_sample=True, temperature=9.0)[::2]
    with pytest.warns(AccelerationWarning, match="logits_processor"):
        found += results(pipe, ["far"], logits_processor=[lambda _, scores: -scores.abs()])
    assert all({*tokens} <= allowed for tokens, _ in found)


def test_names_and_numbers_still_copy(t5_small):
    shortlist = build_shortlist(t5_small.tokenizer, ["Er hat Euro bezahlt.", "Sie zahlte, zahlt"])
    pipe = pipeline("translation_en_to_de", "google-t5/t5-small", shortlist=shortlist)
    text = pipe("Kowalski paid 4729 euros.")[0]["translation_text"]
    assert "Kowalski" in text and "4729 Euro" in text


def test_what_is_refused(folder_of, head_of, tmp_path):
    shortlist, file = listed(folder_of("t5")), tmp_path / "list.json"
    with pytest.raises(ValueError, match="another tokenizer"):
        pipeline(TASK, folder_of("bart"), shortlist=shortlist)
    with pytest.raises(ValueError, match="is for translation"):
        pipeline("fill-mask", head_of("fill-mask", "bert"), shortlist=shortlist)
    with pytest.raises(TypeError, match="build_shortlist"):
        pipeline(TASK, folder_of("t5"), shortlist=[5, 6])
    shortlist.save(file)
    record = json.loads(file.read_text())
    for change, message in ({"format_version": 2}, "Upgrade"), ({"tokens": [-1]}, "damaged"):
        file.write_text(json.dumps(record | change))
        with pytest.raises(ValueError, match=message):
            Shortlist.load(file)
    file.write_text(json.dumps(record, indent=1), encoding="utf-8-sig")
    assert Shortlist.load(file) == shortlist


def test_an_export_keeps_its_list(folder_of, tmp_path):
    pipe = pipeline(TASK, folder_of("t5"), shortlist=listed(folder_of("t5")))
    pipe.export(tmp_path)
    assert results(pipeline(TASK, tmp_path)) == results(pipe)
    assert pipeline(TASK, tmp_path, shortlist=False).acceleration.shortlist is None
    pipeline(TASK, folder_of("t5")).export(tmp_path)
    assert pipeline(TASK, tmp_path).acceleration.shortlist is None


def test_the_commands_and_a_jobs_state(folder_of, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    model = ["--model", folder_of("marian")]
    Path("de.txt").write_text(
        "\r\n".join(["river"] * 18 + ["river", "zebra"]), encoding="utf-8-sig"
    )
    command = ["shortlist", "de.txt", "-o", "list.json", *model, "--json"]
    assert main(command) == 0
    assert 0.2 < json.loads(capsys.readouterr().out)["coverage"] < 0.9
    assert main(command) == 2

    Path("in.txt").write_bytes(b"blue river\n\xff\n")
    with pytest.raises(BadRowError):
        pipe = pipeline("translation", folder_of("marian"), shortlist="list.json")
        translate_file(pipe, "in.txt", "out.txt")
    with pytest.raises(ResumeError, match="shortlist has changed"):
        translate_file(pipeline("translation", model[1]), "in.txt", "out.txt", skip_bad=True)
    resuming = ["translate", "in.txt", "-o", "out.txt", "--skip-bad", "--shortlist=list.json"]
    assert main([*resuming, *model]) == 0
