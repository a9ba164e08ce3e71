"""Names and identifiers neither go to the model nor draw flags."""

import pytest

from tests.cipher import enciphered
from tests.translate.test_text_rules import translated

pytestmark = pytest.mark.version_independent


@pytest.mark.parametrize(
    "text",
    [
        "docs/my_page.md", "useChat, useObject, streamText, embed", "LangChain, OpenAI SDK",
        "AI SDK UI", "gpt-4o-mini", "HTMLRewriter", "--dry-run", "os.path.join", "/usr/local/bin",
    ],
)  # fmt: skip
def test_a_text_of_names_stays_without_a_flag(text, fake, answer_with):
    asked = answer_with(enciphered)
    assert translated(fake, text) == (text, []) and not asked


@pytest.mark.parametrize("name", ["max_length", "--help", "package.json", "useChat", "~/bin/run"])
def test_an_identifier_within_a_sentence_stays(name, cipher):
    assert translated(cipher, f"Set {name}, then wait.")[0] == f"Frg {name}, gura jnvg."


@pytest.mark.parametrize(
    "text",
    [
        "and/or", "state-of-the-art", "MY DVD", "GO AWAY", "LehrerInnen", "Buy an iPhone",
        "e.g. so", "It ended--or so", "red, green, blue", "Ask McDonald", "top-10",
    ],
)  # fmt: skip
def test_words_that_look_like_names_are_translated(text, cipher):
    assert translated(cipher, text)[0].lower() == enciphered(text).lower()


@pytest.mark.parametrize(
    ("text", "output", "reasons"),
    [
        ("YAML multiline", "YAML multiline", []),
        ("Autodoc syntax", "Syntax Autodoc", []),
        ("Using gpt-4o-mini", "Using gpt-4o-mini", []),
        ("Tabs for Vercel Blob, Upload, Amazon", "Tabs für Vercel Blob, Upload, Amazon", []),
        ("Syntax", "Syntax", []),
        ("Getting started", "Getting started", ["copy"]),
        ("LangChain handles the rest.", "LangChain handles the rest.", ["copy"]),
        ("Set max_length to 512.", "Setzen Sie [1] fest.", ["changed_number"]),
        ("Das ist gut", "Qnf vfg thg", ["other_language"]),
    ],
)
def test_only_faults_are_flagged(text, output, reasons, fake, answer_with):
    answer_with(lambda _: output)
    assert translated(fake, text)[1] == reasons
