import random

import pytest
from py3langid.langid import MODEL_FILE, LanguageIdentifier

from accel_pipelines.languages.identifier import language_identifier
from tests.translate.test_fuzz import random_text

TEXTS = ["Good morning.", "Größe zählt nicht, sagt er.", "Привет, мир", "你好。", "ok", "", "1 2"]


def test_the_cached_model_scores_the_same_and_is_made_again_if_damaged(tmp_path, monkeypatch):
    monkeypatch.setenv("ACCEL_PIPELINES_CACHE", str(tmp_path))
    expected = list(map(language_identifier().rank, TEXTS))
    [file] = tmp_path.rglob("*.npy")
    with monkeypatch.context() as patch:
        patch.delattr(LanguageIdentifier, "from_model_file")
        assert list(map(language_identifier().rank, TEXTS)) == expected
    size = file.stat().st_size
    with file.open("r+b") as stream:
        stream.truncate(size - 1)
    assert list(map(language_identifier().rank, TEXTS)) == expected
    assert file.stat().st_size == size
    with file.open("r+b") as stream:
        stream.seek(size // 8)
        stream.write(bytes(size // 2))
    assert list(map(language_identifier().rank, TEXTS)) == expected


def test_the_scores_are_those_of_py3langid():
    ours, theirs = language_identifier(), LanguageIdentifier.from_model_file(MODEL_FILE)
    generator = random.Random(0)
    for text in *TEXTS, "กรุงเทพมหานคร", "STOP IT", *(random_text(generator) for _ in range(200)):
        expected = dict(theirs.rank(text))
        assert ours.rank(text) == pytest.approx(expected, rel=1e-5), text
        assert expected[ours.best(text)] == pytest.approx(max(expected.values()), rel=1e-5)
