import shutil
from pathlib import Path

import pytest

from accel_pipelines import translate_file
from tests.fake import into
from tests.formats.archives import MAKERS

SAMPLES = Path(__file__).parent / "samples"
NAMES = sorted([*(file.name for file in SAMPLES.iterdir()), *MAKERS])


def sample(name, folder):
    MAKERS[name](folder / name) if name in MAKERS else shutil.copy(SAMPLES / name, folder)
    return folder / name


def output_of(source):
    return source.with_name(f"out.{source.name}".replace("_en.arb", ".arb"))


def translate_sample(model, folder, name, text, options):
    source = folder / name
    if text is not None:
        source.write_bytes(text if isinstance(text, bytes) else text.encode())
    elif not source.exists():
        sample(name, folder)
    options = {"overwrite": not options.get("update"), "progress": False, **options}
    return output_of(source), translate_file(model, source, output_of(source), **options)


@pytest.fixture
def translate(tmp_path):
    """Translates a sample, or a text under that name, and returns the output's path.

    Unless the model `aligns`, word by word, tags go as placeholders.
    """

    def translate(name, text=None, aligns=False, **options):
        model = into(options.get("tgt_lang", "de"), aligns=aligns)
        output, translate.report = translate_sample(model, tmp_path, name, text, options)
        return output

    return translate
