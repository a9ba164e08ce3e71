import functools
import subprocess
import sys
import textwrap

import pytest
import transformers

from tests import tiny

transformers.utils.logging.disable_progress_bar()


@pytest.fixture(scope="session")
def folder_of(tmp_path_factory):
    @functools.cache
    def folder_of(family):
        folder = tmp_path_factory.mktemp(family)
        tiny.build(family, folder)
        return str(folder)

    return folder_of


@pytest.fixture
def load(folder_of):
    """A fresh (model, tokenizer), which a test may change."""

    def load(family):
        folder = folder_of(family)
        model = transformers.AutoModelForSeq2SeqLM.from_pretrained(folder)
        return model, transformers.AutoTokenizer.from_pretrained(folder)

    return load


@pytest.fixture
def run_python(tmp_path):
    """Run code in a new process, outside the checkout, and return what it prints."""

    def run_python(code, *arguments, **options):
        command = [sys.executable, "-c", textwrap.dedent(code), *map(str, arguments)]
        done = subprocess.run(
            command, cwd=tmp_path, capture_output=True, text=True, timeout=600, **options
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run_python
