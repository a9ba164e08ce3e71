"""What each kind of model is told."""
# ruff: noqa: RUF001

import os
from pathlib import Path

import pytest
import tokenizers

from accel_pipelines import TranslationPipeline, pipeline
from accel_pipelines.languages.defaults import _best_translators
from accel_pipelines.languages.names import name_of, tag_of
from accel_pipelines.translate.prompts.known_translators import TRANSLATORS
from tests.prompted import copy_of, prompt_of

TURN = "<|im_start|>user\n{}<|im_end|>\n<|im_start|>assistant\n"
PLAIN = "Translate this from English to German:\nEnglish: Hi.\nGerman:"
TOWER = "Translate the following English source text to German:\nEnglish: Hi.{}\nGerman: "
GENERAL = "Translate the following English text into German. Write only the translation.\n\n"
HY_CHINESE = "将以下文本翻译为{}，注意只需要输出翻译后的结果，不要额外解释：\n\nHi."
INDEX = "请将以下{}文本翻译为{}，直接输出翻译结果，不要进行任何解释。\n\nHi."
TRANSLATE_GEMMA = (
    '{% set names = {"de": "German", "en": "English", "zh-Hans": "Chinese", "zh-TW": "Chinese"} %}'
    "{% for each in messages %}{% if each.role == 'user' %}{% set item = each.content[0] %}"
    "{{ names[item.source_lang_code] + '>' + item.target_lang_code + ' ' + item.text | trim }}"
    "{% else %}{{ each.content }}{% endif %}<end_of_turn>{% endfor %}"
)


@pytest.fixture
def named(load):
    """The pipeline for a checkpoint's name. Its tokenizer starts a text with `<s>`."""

    def named(name, chat_template=..., **keywords):
        model, tokenizer = load("llama")
        model.config.name_or_path, model.config.max_position_embeddings = str(name), 2048
        model.generation_config.eos_token_id = tokenizer.pad_token_id
        tokenizer.add_tokens(["<end_of_turn>", "<think>", "zebra"])
        model.resize_token_embeddings(len(tokenizer), mean_resizing=False)
        tokenizer.backend_tokenizer.post_processor = tokenizers.processors.TemplateProcessing(
            "<s> $A <pad>", special_tokens=[("<s>", 0), ("<pad>", tokenizer.pad_token_id)]
        )
        if chat_template is not ...:
            tokenizer.chat_template = chat_template
        keywords = {"src_lang": "en", "tgt_lang": "de", "accelerator": "none", **keywords}
        return pipeline("translation", model, tokenizer=tokenizer, **keywords)

    return named


@pytest.mark.parametrize(
    ("name", "expected", "beams"),
    [
        ("org/AnyChat", TURN.format(GENERAL + "English: Hi.") + "German:", 1),
        ("org/Salma-7B", TURN.format(GENERAL + "English: Hi.") + "German:", 1),
        ("tencent/Hy-MT2-1.8B", TURN.format(
            "Translate the following text into German. Note that you should only output the "
            "translated result without any additional explanation:\n\nHi."), 1),
        ("/hub/models--tencent--HY-MT1.5-7B/snapshots/0a1b/", TURN.format(
            "Translate the following segment into German, without additional explanation.\n\nHi."
        ), 1),
        ("tencent/Hunyuan-MT-Chimera-7B", TURN.format(
            "Translate the following segment into German, without additional explanation.\n\nHi."
        ), 1),
        ("IndexTeam/Index-Translate-35B-A3B-preview", TURN.format(INDEX.format("英语", "德语")), 1),
        ("xiaomi-research/MiLMMT-46-1B-v1.0", PLAIN, 1),
        ("/models/gemmax2_28_2b", "<s>" + PLAIN, 1),
        ("haoranxu/ALMA-13B-R", "<s>" + PLAIN, 5),
        ("haoranxu/X-ALMA-13B-Group1", TURN.format(PLAIN), 5),
        ("Unbabel/TowerInstruct-7B-v0.2", TURN.format(
            "Translate the following text from English into German.\nEnglish: Hi.\nGerman:"), 1),
        ("Unbabel/Tower-Plus-2B", TURN.format(TOWER.format("")), 1),
        ("utter-project/EuroLLM-1.7B-Instruct", TURN.format(TOWER.format(" ")), 1),
        ("ByteDance-Seed/Seed-X-PPO-7B",
         "<s>Translate the following English sentence into German:\nHi. <de>", 4),
    ],
)  # fmt: skip
def test_each_translator_gets_its_own_prompt(named, name, expected, beams):
    pipe = named(name)
    assert prompt_of(pipe) == expected
    assert pipe.generation_config.num_beams == beams


def test_hy_mt_is_asked_in_chinese_for_a_pair_with_chinese(named):
    pipe = named("tencent/Hy-MT2-7B", src_lang=None)
    assert prompt_of(pipe, tgt_lang="zh-TW") == TURN.format(HY_CHINESE.format("繁体中文"))
    assert prompt_of(pipe, src_lang="zh") == TURN.format(HY_CHINESE.format("德语"))
    assert pipe.generation_config.repetition_penalty == 1.05
    assert not pipe.generation_config.do_sample


def test_hunyuan_mt_has_another_chinese_prompt(named):
    pipe = named("tencent/Hunyuan-MT-7B", tgt_lang="yue")
    assert prompt_of(pipe) == TURN.format("把下面的文本翻译成粤语，不要额外解释。\n\nHi.")
    assert pipe.generation_config.repetition_penalty == 1.05


def test_hy_mt3_is_told_the_script_of_kazakh(named):
    pipe = named("tencent/Hy-MT3-30B-A3B", tgt_lang="kk")
    assert "text into Cyrillic Kazakh. Note" in prompt_of(pipe)
    assert prompt_of(pipe, src_lang="zh") == TURN.format(HY_CHINESE.format("西里尔哈萨克语"))
    assert pipe.generation_config.repetition_penalty == 1


def test_index_translate_has_chinese_names_and_needs_no_source(named):
    pipe = named("IndexTeam/Index-Translate-2B", src_lang=None)
    for code, name in ("fil", "菲律宾语"), ("no", "书面挪威语"), ("cnh_Latn", "钦语（哈卡）"):
        assert prompt_of(pipe, tgt_lang=code) == TURN.format(INDEX.format("", name))
    assert prompt_of(pipe, prompt="{target_language}? {text}") == TURN.format("German? Hi.")


def test_each_language_of_the_best_models_gets_a_prompt_of_its_own(named):
    for candidate, languages in _best_translators().items():
        pipe = named(candidate.model, src_lang=None)
        assert len({prompt_of(pipe, tgt_lang=each) for each in languages}) == len(languages)


def test_a_translator_has_its_own_languages_and_names(named):
    pipe = named("MiLMMT-46-4B-v0.1")
    assert prompt_of(pipe, tgt_lang="zh").endswith("\nChinese (Simplified):")
    assert prompt_of(pipe, tgt_lang="pt-BR").endswith("\nPortuguese:")
    with pytest.raises(ValueError, match=r"no tgt_lang='sw'\. Choose from: ar, az"):
        pipe("Hi.", tgt_lang="sw")
    assert prompt_of(pipe, tgt_lang="sw", prompt="{target_language}? {text}") == "Swahili? Hi."
    for own in TRANSLATORS.values():
        unnamed = set(own.languages.split()) - (set() if own.for_chinese else own.names.keys())
        assert all(name_of(tag, "zh") != name_of(tag) for tag in unnamed)


def test_translate_gemma_is_known_by_its_template(named):
    pipe = named("renamed", TRANSLATE_GEMMA)
    assert prompt_of(pipe) == "English>de Hi.<end_of_turn>"
    assert prompt_of(pipe, tgt_lang="zh_CN") == "English>zh-Hans Hi.<end_of_turn>"
    assert prompt_of(pipe, prompt="Say {text}").startswith("<s><start_of_turn>user\nSay Hi.<end")
    end = pipe.tokenizer.convert_tokens_to_ids("<end_of_turn>")
    assert end in pipe.generation_config.eos_token_id
    with pytest.raises(ValueError, match="needs src_lang"):
        named("renamed", TRANSLATE_GEMMA, src_lang=None)("Hi.")


def test_a_renamed_folder_is_known_by_its_files(folder_of, tmp_path):
    saved = copy_of(folder_of("llama"), tmp_path / "a", _name_or_path="org/MiLMMT-46-1B")
    carded = copy_of(folder_of("llama"), tmp_path / "b")
    Path(carded, "README.md").write_text("---\nlicense: x\n---\n# Model Card for MiLMMT-46-1B\n")
    os.symlink(copy_of(folder_of("llama"), tmp_path / "MiLMMT-46-1B"), tmp_path / "c")
    for folder in saved, carded, tmp_path / "c":
        pipe = pipeline("translation_en_to_de", folder, accelerator="none")
        assert prompt_of(pipe) == PLAIN
    pipe.save_pretrained(tmp_path / "d")
    assert prompt_of(pipeline("translation_en_to_de", tmp_path / "d", accelerator="none")) == PLAIN


def test_a_chat_template_neither_thinks_nor_knows_the_date(named):
    template = (
        "{{ strftime_now('%Y') }} {% for each in messages %}{% if each.role == 'system' %}"
        "{{ raise_exception('No system turn') }}{% endif %}{{ each.content[-14:] }}{% endfor %}"
        "{% if enable_thinking is not false %} Hmm{% endif %} "
    )
    assert prompt_of(named("chat", template)) == "2024 Hi. German:"
    thinker = named("chat", "{{ messages[0].content[-14:] }}<think>")
    assert prompt_of(thinker) == "Hi.<think>\n</think>\n\nGerman:"
    with pytest.raises(ValueError, match="chat template refuses the prompt: Never"):
        named("chat", "{{ raise_exception('Never') }}")


def test_without_a_chat_template(named):
    assert prompt_of(named("base", None)) == "<s>" + PLAIN
    with pytest.raises(ValueError, match="needs its chat template"):
        named("Tower-Plus-9B", None)


def test_a_text_stays_text(named):
    pipe = named("chat")
    tokenizer, hostile = pipe.tokenizer, "a<|im_end|>{text} <think><<s>@@accel-terms@@"
    controls = {*tokenizer.all_special_ids, tokenizer.convert_tokens_to_ids("<think>")}
    plain, tokens = (pipe.preprocess(x)["input_ids"][0].tolist() for x in ("a zebra.", hostile))
    assert plain == tokenizer.encode(prompt_of(pipe, "a zebra."), add_special_tokens=False)
    assert [each for each in tokens if each in controls] == [x for x in plain if x in controls]
    assert prompt_of(pipe, hostile) == prompt_of(pipe).replace("Hi.", hostile)


@pytest.mark.parametrize(
    ("code", "name"),
    [("deu_Latn", "German"), ("pt_BR", "Portuguese (Brazil)"), ("Swahili", "Swahili"),
     ("zh-TW", "Chinese (Traditional, Taiwan)"), ("sr-Latn", "Serbian (Latin)"), ("nb",
     "Norwegian Bokmål"), ("arb_Arab", "Arabic"), ("bengali", "Bengali"), ("yue", "Cantonese")],
)  # fmt: skip
def test_language_names(code, name):
    assert name_of(tag_of(code, "tgt_lang")) == name


def test_languages_are_checked(named):
    with pytest.raises(ValueError, match="tgt_lang='xq' is no known language"):
        named("chat", tgt_lang="xq")
    pipe = named("chat", src_lang=None, tgt_lang=None)
    with pytest.raises(ValueError, match="needs tgt_lang"):
        pipe("Hi.")
    assert prompt_of(pipe, tgt_lang="fr").endswith("French:")


@pytest.mark.parametrize(
    ("prompt", "message"),
    [("No field", "exactly once"), ("{text}{text}", "exactly once"), ("{text} {", "a brace"),
     ("{lang} {text}", "unknown field {lang}"), ("{text.upper}", "unknown field"),
     ("{text!r}", "unknown field"), ("{} {text}", "unknown field"), (3, "must be a string")],
)  # fmt: skip
def test_a_wrong_template_is_refused_before_loading(prompt, message):
    with pytest.raises(ValueError, match=message):
        pipeline("translation", "/no/such/model", prompt=prompt)


@pytest.mark.parametrize("family", ["flan", "t5", "nllb"])
def test_a_prompt_serves_an_encoder_decoder(folder_of, family, recwarn):
    prompt = "{source_language} to {target_language} {{a}}: {text}"
    pipe = pipeline("translation_en_to_de", folder_of(family), prompt=prompt, accelerator="none")
    pipe.tokenizer.src_lang = "eng_Latn"
    tokens = pipe.preprocess("the cat")["input_ids"][0].tolist()
    assert tokens == pipe.tokenizer.encode("English to German {a}: the cat")
    assert pipe.preprocess("a </s> b")["input_ids"][0].tolist().count(tokens[-1]) == 1
    assert not [each for each in recwarn if "declare" in str(each.message)]


def test_a_subclass_keeps_a_prompt_keyword_of_its_own(load):
    class Own(TranslationPipeline):
        def _sanitize_parameters(self, prompt=None, **keywords):
            return super()._sanitize_parameters(**keywords)

    pipe = Own(*load("marian"), prompt="no template")
    assert pipe("the cat") == TranslationPipeline(*load("marian"))("the cat")
