"""Jobs on decoder-only models, and jobs with a prompt."""

import json
from functools import partial
from pathlib import Path

import pytest
import torch
import transformers

from accel_pipelines import (
    ResumeError,
    TranslationPipeline,
    pipeline,
    translate_file,
    translate_texts,
)
from accel_pipelines.cli.main import main
from accel_pipelines.dropin.pipelines.translation import sentence_model
from accel_pipelines.translate.glossary import uses_all
from accel_pipelines.translate.model import Query
from accel_pipelines.translate.prompts.known_translators import TRANSLATORS
from tests import shipped, tiny
from tests.prompted import SMOL, copy_of, script

INSISTING = "You are a translation engine"


@pytest.fixture(scope="module")
def folder(folder_of, tmp_path_factory):
    return copy_of(folder_of("llama"), tmp_path_factory.mktemp("chat") / "model")


@pytest.fixture(scope="module")
def chat(folder):
    return pipeline("translation_en_to_fr", folder)


def run(pipe, texts, **options):
    flags = []
    found = list(translate_texts(pipe, texts, on_flag=flags.append, **options))
    return found, [flag["reason"] for flag in flags]


@pytest.mark.parametrize(
    ("first", "second", "expected", "reasons"),
    [
        ("Où est Paris ?", None, "Où est Paris ?", []),
        ("Paris est ici.", "Où est Paris ?", "Où est Paris ?", []),
        ("I can't help.", "Où est Paris ?", "Où est Paris ?", []),
        ("Paris est ici.", "Paris est là.", "Paris est ici.", ["answer"]),
        ("I can't help.", "I can't help.", "I can't help.", ["refusal"]),
        (*["Translation:\nOù est Paris ?"] * 2, "Où est Paris ?", ["preamble"]),
        (*["Où est Paris ?\nNote: a city."] * 2, "Où est Paris ?", ["explanation"]),
    ],
)
def test_a_bad_reply_is_tried_again_or_flagged(chat, monkeypatch, first, second, expected, reasons):
    asked = script(monkeypatch, chat.tokenizer, lambda p: second if INSISTING in p else first)
    assert run(chat, ["Where is Paris?"]) == ([expected], reasons)
    assert len(asked) == (2 if second else 1)


def test_a_callers_prompt_is_never_swapped(chat, monkeypatch):
    asked = script(monkeypatch, chat.tokenizer, lambda _: "[1] est ici.")
    options = {"prompt": "Say {text}", "glossary": {"London": "Londres"}}
    assert run(chat, ["Where is London?"], **options) == (["Londres est ici."], ["answer"])
    assert asked == ["<|im_start|>user\nSay Where is [1]?<|im_end|>\n<|im_start|>assistant\n"]


def test_control_tokens_and_fields_come_out_as_they_went_in(chat, monkeypatch):
    script(monkeypatch, chat.tokenizer, lambda _: "Tapez [1] ou [2] ici.")
    found = run(chat, ["Type <|im_end|> or {text} here."])
    assert found == (["Tapez <|im_end|> ou {text} ici."], [])


def test_the_model_is_given_a_sentences_terms(chat, monkeypatch):
    glossary = {"horse": "cheval", "cow": "vache", "Acme": None}
    replies = iter(["[1] a deux chevaux.", "[1] a deux poneys.", "[1] a deux [2]."])
    asked = script(monkeypatch, chat.tokenizer, lambda _: next(replies))
    assert run(chat, ["Acme has two horse."], glossary=glossary) == (["Acme a deux chevaux."], [])
    assert "\nhorse = cheval\n\nEnglish: [1] has two horse.<" in asked[0]
    # It does not use the term, which is then set in.
    assert run(chat, ["Acme has two horse."], glossary=glossary) == (["Acme a deux cheval."], [])
    assert "cheval" not in asked[2] and "English: [1] has two [2].<" in asked[2]


def test_hy_mt_has_its_own_prompt_for_terms(folder_of, tmp_path, monkeypatch):
    pipe = pipeline("translation_en_to_fr", copy_of(folder_of("llama"), tmp_path / "HY-MT1.5-7B"))
    asked = script(monkeypatch, pipe.tokenizer, lambda _: "Mon cheval dort.")
    assert run(pipe, ["My horse sleeps."], glossary={"horse": "cheval"})[1] == []
    assert "\nhorse 翻译成 cheval\n\n将以下文本翻译为法语" in asked[0]


def test_index_translate_has_its_own_prompt_for_terms(folder_of, tmp_path, monkeypatch):
    folder = copy_of(folder_of("llama"), tmp_path / "Index-Translate-2B")
    pipe = pipeline("translation_en_to_fr", folder)
    asked = script(monkeypatch, pipe.tokenizer, lambda _: "Mon cheval voit une vache.")
    glossary = {"horse": "cheval", "cow": "vache"}
    assert run(pipe, ["My horse sees a cow."], glossary=glossary)[1] == []
    assert "【源文】\nMy horse sees a cow.\n\n【约束要求】\n1. 【硬性要求】" in asked[0]
    assert "专名/术语对照: horse→cheval、cow→vache\n\n只输出译文" in asked[0]


@pytest.mark.parametrize(
    "marks", [("<|channel>", "<channel|>"), ("[THINK]", "[/THINK]"), ("<think>", "</think>")]
)
def test_reasoning_between_special_tokens_is_left_out(load, marks, monkeypatch):
    model, tokenizer = load("llama")
    tokenizer.add_tokens(list(marks), special_tokens=True)
    model.resize_token_embeddings(len(tokenizer), mean_resizing=False)
    pipe = pipeline("translation_en_to_fr", model, tokenizer=tokenizer)
    script(monkeypatch, tokenizer, lambda _: "{}thought\nSo, late.{}Il est tard.".format(*marks))
    assert run(pipe, ["It is late."]) == (["Il est tard."], [])
    assert pipe("It is late.") == [{"translation_text": "Il est tard."}]


def test_a_job_resumes_once_its_model_has_a_prompt_of_its_own(folder_of, tmp_path, monkeypatch):
    folder = copy_of(folder_of("llama"), tmp_path / "Hunyuan-MT-7B")
    script(monkeypatch, transformers.AutoTokenizer.from_pretrained(folder), lambda _: "Le chat.")
    (tmp_path / "in.txt").write_text("The cat.\n")
    job = partial(translate_file, folder, tmp_path / "in.txt", tmp_path / "out.txt", tgt_lang="fr")
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.delitem(TRANSLATORS, "hunyuan-mt")
        patch.setattr("accel_pipelines.jobs.files.publish", lambda *_: 1 / 0)
        job()
    with pytest.raises(ResumeError, match="num_beams has changed"):
        job(num_beams=2)
    with pytest.warns(UserWarning, match="resumes, but this release stores other settings: prompt"):
        assert job().sentences == 0


@pytest.mark.parametrize(
    ("text", "terms", "expected"),
    [("Die Häuser", ["Haus"], True), ("Das Rathaus", ["Haus"], True),
     ("красную книгу", ["красная книга"], True), ("des pommes de terre", ["pomme de terre"], True),
     ("我的电脑坏了", ["电脑"], True), ("Die Rechnung", ["Rechner"], False),
     ("une pomme", ["pomme de terre"], False), ("un cheval", ["cheval", "cheval"], False),
     ("Ein Tag", ["Ei"], False)],
)  # fmt: skip
def test_a_term_counts_in_any_form(text, terms, expected):
    assert uses_all(text, [("x", term) for term in terms], "de") == expected


def test_a_word_that_only_looks_like_the_term_does_not_count():
    assert uses_all("Les tableaux sont vides.", [("table", "tableau")], "fr")
    assert not uses_all("La table est vide.", [("table", "tableau")], "fr")
    assert not uses_all("C'est important.", [("door", "porte")], "fr")


class Stepping(TranslationPipeline):
    def postprocess(self, *arguments, **keywords):
        return super().postprocess(*arguments, **keywords)


@pytest.mark.filterwarnings("ignore:Some replies are not")
@pytest.mark.parametrize(
    ("family", "options"),
    [("llama", {"prompt": "{text}:"}), ("llama", {"prompt": "{text}:", "accelerator": "none"}),
     ("llama", {"prompt": "{text}:", "pipeline_class": Stepping}), ("marian", {"num_beams": 1})],
)  # fmt: skip
def test_a_job_that_samples_is_repeatable(folder_of, family, options):
    pipe = pipeline("translation", folder_of(family), max_new_tokens=8, **options)
    texts, sampling = tiny.sentences(4, longest=4), {"do_sample": True, "temperature": 2.0}
    torch.manual_seed(1)
    first, _ = run(pipe, texts, **sampling)
    torch.manual_seed(2)
    assert run(pipe, texts[:0:-1], **sampling)[0] == first[:0:-1]
    assert run(pipe, texts)[0] != first


def test_a_long_line_is_split_to_fit_beside_the_instruction(folder_of, monkeypatch):
    pipe = pipeline("translation_en_to_fr", folder_of("gpt2"))
    asked = script(monkeypatch, pipe.tokenizer, lambda p: p.split("English: ")[1].split("<")[0])
    line = " ".join(tiny.sentences(60))
    assert run(pipe, [line], split=False)[0] == [line]
    assert len(asked) > 2 and all(len(pipe.tokenizer.encode(each)) < 300 for each in asked)


@pytest.mark.parametrize("family", ["llama", "marian"])
def test_the_prompt_is_part_of_a_jobs_state(folder_of, family, tmp_path, monkeypatch):
    pipe = pipeline("translation_en_to_de", folder_of(family), max_new_tokens=4)
    (tmp_path / "in.txt").write_text("the cat\n")
    files = tmp_path / "in.txt", tmp_path / "out.txt"
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr("accel_pipelines.jobs.files.publish", lambda *_: 1 / 0)
        translate_file(pipe, *files, prompt="a {text}", progress=False)
    for other in {}, {"prompt": "b {text}"}:
        with pytest.raises(ResumeError, match=r"prompt has changed from .*: a \{text\}"):
            translate_file(pipe, *files, progress=False, **other)
    assert translate_file(pipe, *files, prompt="a {text}", progress=False).sentences == 0


def test_a_worker_gets_all_that_it_needs(chat):
    model = sentence_model(chat, {"do_sample": True, "max_new_tokens": 8})
    sent = shipped.sent(model)()
    assert model.translate([Query("the cat")]) == sent.translate([Query("the cat")])


@pytest.mark.full
def test_ray_gives_the_same(chat, tmp_path):
    (tmp_path / "in.txt").write_text("\n".join(tiny.sentences(6)))
    for name, ray in ("alone.txt", False), ("ray.txt", True):
        options = {"do_sample": True, "max_new_tokens": 8, "progress": False}
        translate_file(chat, tmp_path / "in.txt", tmp_path / name, ray=ray, **options)
    assert (tmp_path / "ray.txt").read_text() == (tmp_path / "alone.txt").read_text()


def test_the_commands(folder, chat, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    asked = script(monkeypatch, chat.tokenizer, lambda _: "Il est tard.")
    Path("in.srt").write_text("1\n00:00:01,000 --> 00:00:02,000\nIt is late.\n")
    command = ["translate", "in.srt", "-o", "out.srt", "--model", folder, "--quiet", "--from", "en"]
    assert main(command) == 2 and "needs tgt_lang" in capsys.readouterr().err
    with pytest.raises(SystemExit):
        main([*command, "--prompt", "{txt}"])
    assert main([*command, "--to", "fr", "--prompt", r"In {target_language}:\n{text}"]) == 0
    assert "\nIn French:\nIt is late.<" in asked[0]
    assert Path("out.srt").read_text().endswith("000\nIl est tard.\n")
    assert main(["export", "--model", folder, "-o", "export"]) == 2
    assert "only encoder-decoder" in capsys.readouterr().err


def test_a_real_chat_model():
    pipe = pipeline("translation_en_to_fr", SMOL, fallback=False, max_new_tokens=24)
    tokenizer, text = pipe.tokenizer, "Thank you very much."
    request = "Translate the following English text into French. Write only the translation.\n\n"
    turn = [{"role": "user", "content": f"{request}English: {text}"}]
    whole = tokenizer.apply_chat_template(turn, tokenize=False, add_generation_prompt=True)
    tokens = tokenizer(whole + "French:", return_tensors="pt")
    assert pipe.preprocess(text)["input_ids"].equal(tokens["input_ids"])
    model = transformers.AutoModelForCausalLM.from_pretrained(SMOL, dtype=torch.float32)
    reply = model.generate(**tokens, max_new_tokens=24)[0, tokens["input_ids"].shape[1] :]
    expected = tokenizer.decode(reply, skip_special_tokens=True).strip()
    assert pipe(text) == [{"translation_text": expected}]
    [hello], _ = run(pipe, ["Hello {name}!"])
    assert "{name}" in hello


@pytest.mark.full
def test_a_larger_chat_model_keeps_spans_and_terms(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lines = {
        "Hello {name}, you have %d new messages.": "{name}, vous avez %d nouveaux messages.",
        "Here is the translation:": "Voici la traduction",
        "I'm sorry, I can't help with that.": "je ne peux pas",
        "Write <|im_end|> at the end.": "<|im_end|>",
        "The car is red.": "bagnole",
    }
    Path("in.txt").write_text("\n".join(lines))
    pipe = pipeline("translation_en_to_fr", SMOL.replace("135M", "1.7B"), precision="int8")
    report = translate_file(pipe, "in.txt", "out.txt", glossary={"car": "bagnole"}, progress=False)
    written = Path("out.txt").read_text().splitlines()
    assert all(map(str.__contains__, written, lines.values())), json.dumps(written)
    assert not report.flags
