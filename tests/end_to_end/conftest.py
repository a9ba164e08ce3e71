import pytest

from tests.formats.conftest import translate_sample
from tests.server.conftest import serve  # noqa: F401


@pytest.fixture
def translate(t5_small, tmp_path):
    """As for the formats, with a real model."""

    def translate(name, text=None, **options):
        output, translate.report = translate_sample(t5_small, tmp_path, name, text, options)
        return output

    return translate
