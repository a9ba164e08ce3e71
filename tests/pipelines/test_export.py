import json
import shutil
from pathlib import Path

import pytest

from accel_pipelines import ExportError, pipeline
from tests.reference import tokens_of
from tests.tiny import FAMILIES, sentences

TEXTS = sentences(6)
OPTIONS = {"return_scores": True, "max_new_tokens": 12}
MANIFEST = "accel_pipelines.json"


@pytest.fixture(scope="module")
def exported(folder_of, tmp_path_factory):
    folder = tmp_path_factory.mktemp("export")
    pipeline("translation_en_to_de", folder_of("t5")).export(folder)
    return folder


@pytest.fixture
def export(exported, tmp_path):
    return shutil.copytree(exported, tmp_path / "export")


def edit_manifest(folder, **changes):
    manifest = json.loads((folder / MANIFEST).read_text())
    (folder / MANIFEST).write_text(json.dumps(manifest | changes))


def test_every_family_loads_again_and_runs_in_bare_torch(folder_of, tmp_path, run_python):
    cases = []
    for family in FAMILIES:
        original = shutil.copytree(folder_of(family), tmp_path / "original")
        pipe = pipeline("text2text-generation", original)
        pipe.export(tmp_path / family)
        expected = pipe(TEXTS, **OPTIONS)
        greedy = pipe(
            TEXTS, num_beams=1, max_length=9, forced_eos_token_id=None, return_tensors=True
        )
        cases.append([family, pipe.tokenizer(TEXTS).input_ids, tokens_of(greedy)])
        shutil.rmtree(original)
        assert pipeline(model=tmp_path / family, fallback=False)(TEXTS, **OPTIONS) == expected

    code = """
        import json, runpy, sys
        sys.modules["accel_pipelines"] = sys.modules["transformers"] = None
        greedy = runpy.run_path(sys.argv[1])["greedy"]
        for folder, sources, expected in json.loads(sys.argv[2]):
            for count in 1, 2, 6:
                assert greedy(folder, sources[:count], 9) == expected[:count], folder
            print(folder)
    """
    example = Path(__file__).parents[2] / "examples" / "bare_torchscript.py"
    assert run_python(code, example, json.dumps(cases)).split() == FAMILIES


@pytest.mark.parametrize("precision", ["int8", "int4"])
def test_precision_languages_and_settings_are_kept(precision, folder_of, tmp_path):
    pipe = pipeline("translation_fr_to_de", folder_of("nllb"), precision=precision, num_beams=2)
    pipe.export(tmp_path)
    again = pipeline("translation", tmp_path)
    assert again.acceleration.precision == precision
    assert again(TEXTS, **OPTIONS) == pipe(TEXTS, **OPTIONS)
    other = pipeline("translation_fr_to_ro", tmp_path)
    assert other(TEXTS, **OPTIONS) == pipe(TEXTS, tgt_lang="ro", **OPTIONS)
    assert pipeline(model=tmp_path, precision="float32").acceleration.precision == "float32"
    again.export(tmp_path)
    assert pipeline(model=tmp_path)(TEXTS, **OPTIONS) == pipe(TEXTS, **OPTIONS)


def test_an_option_that_cannot_be_stored_is_named(folder_of, tmp_path):
    pipe = pipeline("summarization", folder_of("bart"), logits_processor=[lambda ids, x: x])
    with pytest.warns(UserWarning, match="cannot hold logits_processor"):
        pipe.export(tmp_path)


def test_a_gpus_export_loads_on_a_cpu(export):
    edit_manifest(export, precision="float16")
    assert pipeline(model=export).acceleration.precision == "float32"


def test_stored_code_is_never_read(export, exported):
    (export / "encoder.pt").write_text("no module")
    (export / "decoder.pt").unlink()
    assert pipeline(model=export)(TEXTS) == pipeline(model=exported)(TEXTS)


def test_windows_line_ends_do_no_harm(export, exported):
    for file in export.glob("*.json"):
        file.write_bytes(file.read_bytes().replace(b"\n", b"\r\n"))
    assert pipeline(model=export)(TEXTS) == pipeline(model=exported)(TEXTS)


def test_a_manifest_saved_with_a_byte_order_mark(export):
    (export / MANIFEST).write_bytes(b"\xef\xbb\xbf" + (export / MANIFEST).read_bytes())
    assert pipeline(model=export).task == "translation_en_to_de"


def test_the_tokenizer_is_stored_as_both_versions_read_it(export):
    stored = json.loads((export / "tokenizer_config.json").read_text())
    assert "<extra_id_0>" in stored["additional_special_tokens"]
    assert not isinstance(stored.get("extra_special_tokens"), list)


def test_a_newer_export(export):
    edit_manifest(export, format_version=2)
    with pytest.raises(ExportError, match=r"format version 2.*Upgrade"):
        pipeline("translation", export)


@pytest.mark.parametrize("name", [MANIFEST, "model.safetensors", "config.json", "tokenizer.json"])
@pytest.mark.parametrize("damage", ["missing", "cut", "overwritten"])
def test_a_damaged_file_is_named(name, damage, export):
    content = (export / name).read_bytes()
    (export / name).unlink()
    if damage != "missing":
        (export / name).write_bytes(content[:-50] + (b"\xff" * 50 if damage != "cut" else b""))
    with pytest.raises(ExportError, match=f"damaged: {name}"):
        pipeline("translation", export)


@pytest.mark.parametrize("change", [{"precision": "int3"}, {"files": []}, {"format_version": "1"}])
def test_a_manifest_with_a_wrong_field(change, export):
    edit_manifest(export, **change)
    with pytest.raises(ExportError, match="damaged"):
        pipeline("translation", export)


def test_format_version_1_opens(folder_of, tmp_path):
    """Written out in full, so that a change to the writer cannot hide a break."""
    folder = shutil.copytree(folder_of("t5"), tmp_path / "export")
    (folder / MANIFEST).write_text(
        """{"format_version": 1, "task": "translation", "precision": "int8", "prefix": null,
        "options": {"src_lang": "en", "tgt_lang": "fr", "num_beams": 3},
        "files": {"config.json": null}}"""
    )
    expected = pipeline("translation_en_to_fr", folder_of("t5"), precision="int8", num_beams=3)
    assert pipeline(model=folder)(TEXTS, **OPTIONS) == expected(TEXTS, **OPTIONS)
