"""`--protect`, and the summary's count of a glossary's terms."""

from pathlib import Path

import pytest

from accel_pipelines import ResumeError, translate_file, translate_texts

pytestmark = pytest.mark.version_independent


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("patterns", "text", "expected"),
    [
        (r"SKU-\w+", "Buy SKU-red now.", "Ohl SKU-red abj."),
        (["red", "red car"], "My red car.", "Zl red car."),
        ("«.*?»", "Say «Stop. Call @ann now» twice.", "Fnl «Stop. Call @ann now» gjvpr."),
        (r"it&apos;s \w+", "Now it&apos;s late here.", "Abj it&apos;s late urer."),
        (
            "^error:.*",
            "We saw the\nerror: no disk\nand left.",
            "Jr fnj gur\nerror: no disk\nnaq yrsg.",
        ),
        ("7*", "A box.", "N obk."),
    ],
)
def test_a_match_is_kept(cipher, patterns, text, expected):
    assert list(translate_texts(cipher, [text], protect=patterns)) == [expected]


def test_a_wrong_pattern_is_named_before_any_work(cipher):
    with pytest.raises(ValueError, match=r"protect='\(a' is no regular expression"):
        translate_file(cipher, __file__, "b.txt", format="text", protect="(a")


def test_a_job_does_not_resume_with_other_patterns(cipher):
    Path("a.jsonl").write_text('{"text": "red car"}\n{broken\n')
    with pytest.raises(ValueError, match="not JSON"):
        translate_file(cipher, "a.jsonl", "b.jsonl")
    with pytest.raises(ResumeError, match="protect"):
        translate_file(cipher, "a.jsonl", "b.jsonl", protect="red", skip_bad=True)


def test_the_summary_counts_a_glossary_s_terms(cipher):
    Path("terms.csv").write_text("de,en\nWagen,cart\nKasse,till\nLaden,shop\n")
    Path("a.txt").write_text("Cart\nThe cart is at `till`.\n")
    report = translate_file(cipher, "a.txt", "b.txt", glossary="terms.csv")
    assert (report.glossary_terms, report.glossary_terms_used) == (3, 1)
    assert "Glossary terms: 3 loaded, and 1 of them used" in str(report)
