"""A translation comes in the language asked for, or not at all."""

import shutil

import pytest
import transformers

from accel_pipelines import pipeline
from accel_pipelines.languages.codes import resolve_code
from tests.reference import generated, tokens_of

TEXT = "far blue horse"
SHORT = {"num_beams": 2, "max_new_tokens": 8}
CODES = {
    "mbart": ("fr_XX", "de_DE", "ro_RO"),
    "mbart50": ("fr_XX", "de_DE", "ro_RO"),
    "m2m100": ("fr", "de", "ro"),
    "nllb": ("fra_Latn", "deu_Latn", "ron_Latn"),
}
multilingual = pytest.mark.parametrize("family", CODES)


def token_of(tokenizer, code):
    return getattr(tokenizer, "get_lang_id", tokenizer.convert_tokens_to_ids)(code)


def run(pipe, text=TEXT, **options):
    [record] = pipe(text, return_tensors=True, return_scores=True, **SHORT, **options)
    return record["translation_token_ids"].tolist(), pytest.approx(record["score"], abs=1e-4)


@multilingual
def test_every_way_to_set_the_languages(family, folder_of, load):
    source, target, other = CODES[family]
    model, tokenizer = load(family)
    tokenizer.src_lang, token = source, token_of(tokenizer, target)
    [expected] = generated(model, tokenizer, TEXT, forced_bos_token_id=token, **SHORT)

    def build(task="translation", **options):
        return pipeline(task, folder_of(family), fallback=False, **options)

    assert run(build(src_lang=source, tgt_lang=target)) == expected
    assert run(build(), src_lang="fr", tgt_lang="de") == expected
    assert run(build("translation_fr_to_de")) == expected
    assert run(build(f"translation_{source}_to_{other}"), tgt_lang="de") == expected
    assert run(build(src_lang="fr", tgt_lang="ro"), forced_bos_token_id=token) == expected
    assert run(build(src_lang="fr", forced_bos_token_id=token)) == expected
    assert run(build(src_lang="en", tgt_lang="de")) != expected

    on_tokenizer = build()
    on_tokenizer.tokenizer.src_lang, on_tokenizer.tokenizer.tgt_lang = source, target
    assert run(on_tokenizer, src_lang="en", tgt_lang="ro") != expected
    assert run(on_tokenizer) == expected

    for config in "config", "generation_config":
        after = build(src_lang="fr")
        getattr(after.model, config).forced_bos_token_id = token
        assert run(after) == expected
        assert run(pipeline("translation", after.model, tokenizer=tokenizer)) == expected
        slow = pipeline("translation", after.model, tokenizer=tokenizer, accelerator="none")
        assert run(slow) == expected


def test_a_token_set_on_the_config_replaces_the_checkpoints_own(load, tmp_path):
    model, tokenizer = load("mbart50")
    model.generation_config.forced_bos_token_id = token_of(tokenizer, "ro_RO")
    model.save_pretrained(tmp_path / "first")
    pipe = pipeline("translation", tmp_path / "first", tokenizer=tokenizer)
    pipe.model.config.forced_bos_token_id = german = token_of(tokenizer, "de_DE")
    pipe.model.generation_config.max_length = 50
    assert run(pipe)[0][1] == german
    pipe.save_pretrained(tmp_path / "second", True)
    assert run(pipeline("translation", tmp_path / "second"))[0][1] == german
    pipe.model.generation_config.forced_bos_token_id = token_of(tokenizer, "fr_XX")
    with pytest.raises(ValueError, match="Set both"):
        pipe(TEXT)


@multilingual
def test_a_forced_token_must_be_a_language(family, folder_of):
    pipe = pipeline("translation", folder_of(family), src_lang="en")
    _, target, other = CODES[family]
    for token in pipe.tokenizer.unk_token_id, 9:
        with pytest.raises(ValueError, match=f"not a language's token.*{target}"):
            pipe(TEXT, forced_bos_token_id=token)
    with pytest.raises(ValueError, match="goes in tgt_lang"):
        pipe(TEXT, forced_bos_token_id=target)
    token = token_of(pipe.tokenizer, other)
    assert run(pipe, forced_bos_token_id=[token]) == run(pipe, tgt_lang=other)
    assert other not in pipe(TEXT, tgt_lang=other, **SHORT)[0]["translation_text"]
    config = transformers.GenerationConfig(forced_bos_token_id=token)
    with pytest.raises(ValueError, match="conflicts with forced_bos_token_id"):
        pipeline("translation_en_to_de", folder_of(family))(TEXT, generation_config=config)


def test_an_exports_languages(folder_of, load, tmp_path):
    pipe = pipeline("translation", folder_of("mbart50"), tgt_lang="de")
    pipe.tokenizer.src_lang = "en_XX"
    pipe.export(tmp_path)
    assert run(pipeline(model=tmp_path)) == run(pipe)
    _, tokenizer = load("mbart50")
    tokenizer.src_lang, tokenizer.tgt_lang = "ro_RO", "fr_XX"
    expected = run(pipe, src_lang="ro", tgt_lang="fr")
    assert run(pipeline(model=tmp_path, tokenizer=tokenizer)) == expected


def test_an_exported_prefix_belongs_to_its_pair(folder_of, tmp_path):
    pipe = pipeline("translation_en_to_de", folder_of("t5"))
    pipe.prefix = "zebra "
    pipe.export(tmp_path)
    assert pipeline("translation_en_to_de", tmp_path).prefix == "zebra "
    assert pipeline("translation_en_to_fr", tmp_path).prefix == "stone "


@multilingual
def test_unknown_missing_and_conflicting_codes(family, folder_of):
    _, target, other = CODES[family]
    pipe = pipeline("translation", folder_of(family))
    for options, message in [
        ({"src_lang": "en", "tgt_lang": "qq"}, "has no tgt_lang='qq'"),
        ({"src_lang": "qq", "tgt_lang": "de"}, "has no src_lang='qq'"),
        ({"src_lang": "en"}, "needs tgt_lang"),
        ({"tgt_lang": "de"}, "needs src_lang"),
    ]:
        with pytest.raises(ValueError, match=f"{message}.*{target}"):
            pipe(TEXT, **options)
    with pytest.raises(ValueError, match="conflicts with forced_bos_token_id"):
        pipe(
            TEXT, src_lang="en", tgt_lang="de", forced_bos_token_id=token_of(pipe.tokenizer, other)
        )
    with pytest.raises(ValueError, match="has no tgt_lang"):
        pipeline("translation_en_to_qq", folder_of(family))
    with pytest.raises(ValueError, match="conflicts with the task"):
        pipeline("translation_en_to_de", folder_of(family), tgt_lang=other)


def test_english_set_on_the_tokenizer_counts_as_chosen(folder_of):
    pipe = pipeline("translation", folder_of("mbart50"), tgt_lang="de")
    pipe.tokenizer.src_lang = "en_XX"
    assert run(pipe) == run(pipe, src_lang="en")


def test_an_mbart_for_one_pair(load):
    model, tokenizer = load("mbart")
    model.generation_config.decoder_start_token_id = token_of(tokenizer, "ro_RO")
    pipe = pipeline("translation", model, tokenizer=tokenizer)
    assert run(pipe) == generated(model, tokenizer, TEXT, **SHORT)[0]
    with pytest.raises(ValueError, match="Choose from: ro_RO"):
        pipe(TEXT, tgt_lang="de")


def test_an_mbart_into_english_only(folder_of, tmp_path):
    folder = shutil.copytree(folder_of("mbart50"), tmp_path / "mbart-large-50-many-to-one-mmt")
    pipe = pipeline("translation", folder, src_lang="fr")
    pipe.export(tmp_path / "export")
    for each in pipe, pipeline(model=tmp_path / "export"):
        assert run(each) == run(pipe, tgt_lang="en")
        with pytest.raises(ValueError, match="Choose from: en_XX"):
            each(TEXT, tgt_lang="de")


def test_a_marian_for_one_pair(folder_of):
    pipe = pipeline("translation", folder_of("marian"))
    assert run(pipe) == run(pipeline("translation_en_to_de", folder_of("marian")))
    assert run(pipe) == run(pipe, src_lang="eng_Latn", tgt_lang="de_DE")
    for task, choice in ("translation_en_to_fr", "de"), ("translation_de_to_en", "en"):
        with pytest.raises(ValueError, match=f"Choose from: {choice}"):
            pipeline(task, folder_of("marian"))


def test_a_marians_tokenizer(load):
    model, tokenizer = load("marian")
    tokenizer.src_lang, tokenizer.tgt_lang = "en", "fr"
    with pytest.raises(ValueError, match="Choose from: de"):
        pipeline("translation", model, tokenizer=tokenizer)
    tokenizer.target_lang = "ceb"
    with pytest.raises(ValueError, match="Choose from: ceb"):
        pipeline("translation_en_to_de", model, tokenizer=tokenizer)
    assert run(pipeline("translation_en_to_ceb", model, tokenizer=tokenizer))


def test_a_marian_for_several_targets(folder_of, load):
    pipe = pipeline("translation", folder_of("marian_multi"))
    [expected] = generated(*load("marian_multi"), f">>spa<< {TEXT}", **SHORT)
    for code in "es", "spa", ">>spa<<":
        assert run(pipe, tgt_lang=code) == expected
    assert run(pipe, f">>spa<< {TEXT}") == run(pipe, f">>spa<< {TEXT}", tgt_lang="es") == expected
    assert run(pipe, tgt_lang="fr") != expected
    for task in "translation_en_to_roa", "translation_XX_to_YY", "translation_english_to_spanish":
        assert run(pipeline(task, folder_of("marian_multi")), f">>spa<< {TEXT}") == expected
    for text, code in (TEXT, None), (TEXT, "de"), (">>deu<< far", None), (">>spa<< far", "fr"):
        with pytest.raises(ValueError, match=">>fra<<"):
            pipe(text, tgt_lang=code)


def test_t5s_pairs(folder_of):
    def build(task):
        return pipeline(task, folder_of("t5"))

    french = run(build("translation_en_to_fr"))
    assert run(build("translation"), src_lang="en", tgt_lang="fr") == french
    assert run(build("translation_en_to_de"), tgt_lang="fr") == french
    assert run(build("translation_xx_to_yy"), f"stone {TEXT}") == french
    assert run(build("translation_en_to_de")) != french
    for task in "translation_en_to_es", "translation_de_to_en":
        with pytest.raises(ValueError, match="en to de, en to fr"):
            build(task)(TEXT)


def test_a_t5_that_was_tuned_for_another_pair(folder_of):
    pipe, plain = (
        pipeline(f"translation_{to}", folder_of("t5")) for to in ("en_to_es", "xx_to_yy")
    )
    text = f"translate English to Spanish: {TEXT}"
    assert run(pipe, text) == run(plain, text)
    pipe.prefix = ""
    assert run(pipe) == run(plain)


def test_a_model_that_declares_no_languages_says_so(folder_of):
    with pytest.warns(UserWarning, match="does not declare its languages"):
        pipe = pipeline("translation_en_to_de", folder_of("flan"))
    assert tokens_of(pipe(TEXT, return_tensors=True))


NLLB = "deu_Latn zho_Hans zho_Hant yue_Hant pes_Arab prs_Arab nno_Latn nob_Latn kor_Hang ind_Latn"
ROMANCE = ">>pt<< >>pt_BR<< >>pt_br<< >>pt_PT<< >>es_MX<< >>es_ES<< >>fr_CA<< >>fr<<"


@pytest.mark.parametrize(
    ("choices", "expected"),
    [
        (NLLB, "de:deu_Latn DEU:deu_Latn ger:deu_Latn de-AT:deu_Latn zho-hant:zho_Hant"),
        (NLLB, "zh:zho_Hans zh-TW:zho_Hant zh_HK:zho_Hant zh-Hans-HK:zho_Hans cmn:zho_Hans"),
        (NLLB, "fa:pes_Arab fa-AF:prs_Arab no:nob_Latn nn-NO:nno_Latn ko-KR:kor_Hang in:ind_Latn"),
        (ROMANCE, "pt:>>pt<< pt-BR:>>pt_BR<< pt-AO:>>pt<< es:>>es_ES<< es-MX:>>es_MX<<"),
        (ROMANCE, "fr-FR:>>fr<< fra:>>fr<< por:>>pt<<"),
        (">>por<< >>pob<<", "pt:>>por<< pt-PT:>>por<< pt-BR:>>pob<<"),
        ("en_XX pt_XX zh_CN tl_XX", "en-US:en_XX pt-BR:pt_XX zho_Hans:zh_CN fil:tl_XX"),
        ("jap no ns", "ja:jap ja-JP:jap jpn_Jpan:jap nb:no nso_Latn:ns"),
    ],
)
def test_codes_and_locales(choices, expected):
    for code, own in (pair.split(":") for pair in expected.split()):
        assert resolve_code(code, choices.split(), "x") == own


@pytest.mark.parametrize(
    ("code", "choice"),
    [
        ("zh-TW", "zh_CN"), ("zh", "yue_Hant"), ("ms", "ind_Latn"), ("sr-Latn", "srp_Cyrl"),
        ("ary", "ar"), ("nb", "nno_Latn"), ("", "de"), ("German!", "de"), ("x-own", "de"),
    ],
)  # fmt: skip
def test_a_near_language_or_another_script_is_no_match(code, choice):
    with pytest.raises(ValueError, match="has no x"):
        resolve_code(code, [choice], "x")


def test_an_ambiguous_code_lists_what_fits():
    with pytest.raises(ValueError, match=r"ambiguous. Choose from: es_MX, es_AR\.$"):
        resolve_code("es", ["es_MX", "fr", "es_AR"], "x")


def test_locales_in_a_tasks_name(folder_of):
    for family in "t5", "marian", "mbart50":
        expected = run(pipeline("translation_en_to_de", folder_of(family)))
        assert run(pipeline("translation_en-US_to_de-DE", folder_of(family))) == expected
        assert (
            run(pipeline("translation_en_to_de", folder_of(family), tgt_lang="de-CH")) == expected
        )
