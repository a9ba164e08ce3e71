from py3langid.langid import LanguageIdentifier

from accel_pipelines.languages.identifier import language_identifier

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
