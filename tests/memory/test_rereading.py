"""Edits of strings that were read in another way when their output was written."""

import tarfile
from pathlib import Path

import pytest

from tests.fake import into
from tests.stored import make_strings

pytestmark = pytest.mark.version_independent
ARCHIVE = Path(make_strings.__file__).with_name("862b3c9") / "strings.tar.xz"


@pytest.mark.filterwarnings("ignore:The output was written with other settings")
@pytest.mark.parametrize("state", ["edited", "learnt"])
def test_they_outlast_an_update(state, tmp_path):
    with tarfile.open(ARCHIVE) as packed:
        packed.extractall(tmp_path, filter="data")
    folder = tmp_path / state
    for name, text in make_strings.SOURCES.items():
        (folder / name).write_text(text.replace("plain", "new"))
    make_strings.update(into("lv"), folder)
    for name in make_strings.SOURCES:
        found = (folder / f"lv.{name}").read_text()
        assert "arj" in found and "EDIT" in found and "jbeq" not in found, name
