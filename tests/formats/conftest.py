import shutil
from pathlib import Path

import pytest

from accel_pipelines import translate_file
from accel_pipelines.translate.on_engine.sentence_model import SentenceModel
from tests.formats.archives import MAKERS

SAMPLES = Path(__file__).parent / "samples"
NAMES = sorted([*(file.name for file in SAMPLES.iterdir()), *MAKERS])


def sample(name, folder):
    MAKERS[name](folder / name) if name in MAKERS else shutil.copy(SAMPLES / name, folder)
    return folder / name


def output_of(source):
    return source.with_name(f"out.{source.name}".replace("_en.arb", ".arb"))


@pytest.fixture
def translate(t5_small, tmp_path, monkeypatch):
    """Translates a sample, or a text under that name, and returns the output's path.

    A function in the model's place has no attention, so its tags go as placeholders.
    """

    def translate(name, text=None, aligns=False, **options):
        source = tmp_path / name
        if text is not None:
            source.write_bytes(text if isinstance(text, bytes) else text.encode())
        elif not source.exists():
            sample(name, tmp_path)
        options.setdefault("overwrite", not options.get("update"))
        if options.get("tgt_lang", "de") not in ("de", "fr", "ro"):
            options["prompt"] = "{target_language}: {text}"
        with monkeypatch.context() as patch:
            if not aligns:
                patch.setattr(SentenceModel, "can_align", False)
            translate.report = translate_file(
                t5_small, source, output_of(source), progress=False, **options
            )
        return output_of(source)

    return translate
