"""Escapes, tags, links, maths, labels, code and wrapped lines leave the translation as it is."""

import re
import textwrap

import pytest

from accel_pipelines import translate_file, translate_texts
from accel_pipelines.translate.protect.spans import marked_spans
from tests.cipher import enciphered

pytestmark = pytest.mark.version_independent


def translated(pipe, text, **options):
    [output] = translate_texts(pipe, [text], on_flag=lambda _: None, **options)
    return output


def reasons(pipe, text):
    flags = []
    list(translate_texts(pipe, [text], on_flag=flags.append))
    return [flag["reason"] for flag in flags]


def check_kept(cipher, marked):
    """What is in ⟦ ⟧ comes out as it went in, and all else is translated."""
    parts = re.split("[⟦⟧]", marked)
    expected = "".join(part if at % 2 else enciphered(part) for at, part in enumerate(parts))
    assert translated(cipher, "".join(parts)) == expected


@pytest.mark.parametrize(
    ("text", "read", "written"),
    [
        ("It&#x27;s so", "It's so", "Vg&#x27;f fb"),
        ("It&amp;#39;s so", "It's so", "Vg&amp;#39;f fb"),
        ("It&rsquo;s a caf&eacute;", "It\u2019s a café", "Vg&rsquo;f n pnsé"),
        ("It\\u2019s so", "It\u2019s so", "Vg\\u2019f fb"),
        ("It''s so", "It's so", "Vg''f fb"),
        ('Say \\"no\\" and\\/or go', 'Say "no" and/or go', 'Fnl \\"ab\\" naq\\/be tb'),
        ("R&amp;D; so &amp; on", "R&D; so & on", "E&amp;Q; fb &amp; ba"),
        ("Go 10&nbsp;km on", "Go 10\xa0km on", "Tb 10&nbsp;xz ba"),
        ("Go &lt;b&gt;on&lt;/b&gt; it", "Go [1] on [2] it", "Tb &lt;b&gt;ba&lt;/b&gt; vg"),
        ('Go <a b="&quot;>">on</a> it', "Go [1] on [2] it", 'Tb <a b="&quot;>">ba</a> vg'),
        ("Get &brandName; &#xD800; now", "Get [1] now", "Trg &brandName; &#xD800; abj"),
        ("Go on &#x1F600;\\ud83c\\udf89", "Go on", "Tb ba &#x1F600;\\ud83c\\udf89"),
    ],
    ids=range(12),
)
def test_the_model_reads_the_character_of_an_escape(fake, answer_with, text, read, written):
    asked = answer_with(lambda text: enciphered(text.replace("\xa0", " ")))
    assert (translated(fake, text), asked) == (written, [read])


def test_the_glossary_meets_escapes(cipher):
    terms = {"AT&T": None, "Tom's": "Toms & Co"}
    assert (
        translated(cipher, "Tom&#39;s or AT&amp;T", glossary=terms) == "Toms &amp; Co be AT&amp;T"
    )


@pytest.mark.parametrize(
    "marked",
    [
        "⟦<v.loud Mary Ann Lee>⟧Go home.",
        "Tick ⟦<input checked disabled>⟧ or ⟦<video controls muted>⟧ now",
        "⟦<Card wide raised>⟧Go home⟦</Card>⟧ ⟦<my-box open wide>⟧now",
        "⟦<!DOCTYPE html><div hidden inert>⟧Go⟦</div>⟧",
        "if ⟦a<b⟧ and if ⟦c>d⟧",
        "See ⟦![⟧the map⟦][city map]⟧, ⟦[the site][]⟧ and ⟦[[Main Page]]⟧ now⟦[^note]⟧.",
        'See ⟦[Site]⟧ and [sic] it.\n\n⟦[site]: ./docs/a.md "The site"⟧\n⟦[^a]:⟧ A note.',
        "[Note]: see me",
        'See ⟦[⟧the page⟦](https://a.org/b_(c) "A title")⟧ and ⟦grid[row][col]⟧ now',
        "⟦[![⟧Build⟦](a.svg)](docs)⟧ is green",
        "Let ⟦$x$⟧ be ⟦$a + b$⟧, the ⟦$n$th⟧ of ⟦$\\text{all the} \\sin x$⟧ or ⟦$ y = 2 $⟧.",
        "So ⟦\\(a. B\\)⟧ and ⟦\\[ x = y \\]⟧ and ⟦$$e = mc^2$$⟧ hold",
        "So\n⟦$$\nx = y\n$$⟧\nand ⟦\\begin{align}a &= b\\end{align}⟧ hold",
        "See ⟦\\ref{one}⟧ for ⟦\\alpha⟧ and a ⟦\\*⟧ too",
        "It is $5 and $10, or $5-$10, or 5$ and 6$, or $7 or 8$, or $9/day to 5$ here",
        "It was $$ there and $$ here",
        "Copy ⟦$HOME⟧/⟦$USER⟧ to ⟦\\\\server\\share⟧ or ⟦C:\\My Files\\new⟧ now",
        "⟦A.⟧ Chair\n⟦b)⟧ table\n⟦(c)⟧ Lamp\n⟦iv.⟧ Bed\n⟦XII.⟧ Door\n⟦K.⟧ Rug\n⟦[d]⟧ Cup",
        "⟦A.1⟧ Scope\n⟦B:⟧ Chair\n- ⟦(a) (ii)⟧ both",
        "Which is it? ⟦A.⟧ Chair. ⟦B.⟧ Table.",
        "Try this:\n\n⟦    for item in items:\n        return None⟧",
        "Run:\n\n⟦\tpip install it\n\n\t# Then wait.\n\tmake⟧\n\nThen go.",
        "Run:\n⟦    total = add(one)⟧\nThen go.",
        "Run\n⟦~~~python\nPrint this.\n~~~⟧\nor\n⟦````\n```\nThis too.\n```\n````⟧\nnow",
        "1. Run\n⟦   ```sh\n   make it\n   ```⟧\n2. Go",
        "Try ⟦```python\nPrint it.\n```⟧\nthanks\n\nOr ⟦```\nmake it```⟧\nthanks",
        "Run\n⟦~~~\nmake it\n~~~⟧\nnow",
        "It was cut:\n⟦```python\ndef go():\n\n    return None⟧",
        "He wrote:\n\n    We are late, and so ⟦x=5⟧ holds.\n    Come home.",
        "The end.\n\n    CHAPTER TWO\n\nSo:\n\n    Hello ⟦{user_name}⟧\n\nAnd:\n\n    2 cups",
        "The list:\n\n    - one thing\n    - another",
        "Title\n~~~~~\nsome words here\n\nOther\n~~~~~\nMore words.",
        "```\n\nThe fence is never closed.",
        "    indented line",
    ],
    ids=range(34),
)
def test_markup_comes_out_as_it_went_in(cipher, marked):
    check_kept(cipher, marked)


def test_an_initial_moves_with_its_name(fake, answer_with):
    answers = {"Smith's car": "Das Auto von Smith", "C. Smith's car": "Das Auto von C. Smith"}
    answer_with((answers | {"Young": "Jung", "J. K. Young": "J. K. Young"}).get)
    assert translated(fake, "C. Smith's car") == "Das Auto von C. Smith"
    assert translated(fake, "J. K. Young") == "J. K. Young"


def test_an_amount_is_no_label(fake, answer_with):
    asked = answer_with(enciphered)
    translated(fake, "1.5 million came\n2.5 Million left\n1.2 Scope\n3.1.4 Terms")
    assert asked == ["1.5 million came", "2.5 Million left", "Scope", "Terms"]


PROSE = (
    "When we came to the station on Friday, Dr. Lee and Anna Berg told us that the well-known "
    'train to New York had left, and I said: "What a pity for all of us."'
)


@pytest.mark.parametrize("width", [25, 32, 40, 50, 60, 72, 80])
@pytest.mark.parametrize(("first", "rest"), [("", ""), ("- ", "  "), ("> ", "> ")])
def test_wrapped_prose_is_joined(cipher, width, first, rest):
    wrapped = textwrap.fill(PROSE, width, initial_indent=first, subsequent_indent=rest)
    for text in wrapped, wrapped.replace("\n", "\r\n"):
        assert translated(cipher, text) == first + enciphered(PROSE)


@pytest.mark.parametrize(
    ("text", "joined"),
    [
        ("It was late.\nWe went\nhome.\n\nSo.", "It was late.\nWe went home.\n\nSo."),
        (
            "We would like to book\na room for two nights",
            "We would like to book a room for two nights",
        ),
        ("We stayed for\ntwo\nnights.", "We stayed for two nights."),
        ("We went by train to\nParis in May.", "We went by train to Paris in May."),
        ("It is an inter-\nnational firm.", "It is an international firm."),
        (
            "Hi Jo,\nthanks for the nice\ncard.\nYours,\nAl",
            "Hi Jo,\nthanks for the nice card.\nYours,\nAl",
        ),
    ],
    ids=range(6),
)
def test_only_the_breaks_within_a_sentence_go(cipher, text, joined):
    assert translated(cipher, text) == enciphered(joined)
    assert translated(cipher, text, split=False) == enciphered(text)


@pytest.mark.parametrize(
    "text",
    [
        "John Smith\n12 High Street\nLondon",
        "Acme Ltd.\nFlat 2, The Old Mill,\n12 High Street,\nLondon.",
        "Please send the parcel to\nJohn Smith\n12 High Street\nLondon\nThank you.",
        "apples\npears\nplums.",
        "buy some milk\ncall the bank\nwalk the dog",
        "Things to bring\nwarm clothes\ngood shoes",
        "You will need these things:\nwarm clothes\ngood shoes",
        "Bring these:\n- warm clothes and\n- good shoes.",
        "Free shipping on all orders over fifty euros\nReturns are accepted within thirty days",
        "News for all of our guests\nThe pool is closed today.",
        "Name: Ann Lee\nTown: near the sea\nNote: call me first.",
        "| one thing | two |\n| some more | three. |",
        "The first line of verse  \nand the second one.",
    ],
    ids=range(13),
)
def test_lists_and_addresses_keep_their_lines(cipher, text):
    assert translated(cipher, text) == enciphered(text)


def test_a_wrapped_paragraph_of_html(cipher):
    text = "<p>We went to\nbed, and so<br>\nwe slept.</p>\n<p>all of\nus did.</p>"
    assert (
        translated(cipher, text)
        == "<p>Jr jrag gb orq, naq fb<br>\njr fyrcg.</p>\n<p>nyy bs hf qvq.</p>"
    )


def test_a_text_file_keeps_its_lines_and_its_code(cipher, tmp_path):
    code = "```python\r\nfor item in items:\r\n\r\n    return None\r\n```\r\n"
    prose = "This line goes on\r\nin the next one.\r\n"
    (tmp_path / "a.txt").write_bytes(f"{prose}{code}{prose}```\r\n{prose}".encode())
    report = translate_file(cipher, tmp_path / "a.txt", tmp_path / "b.txt")
    expected = "{0}{1}{0}```\r\n{0}".format(enciphered(prose), code)
    assert ((tmp_path / "b.txt").read_bytes().decode(), report.rows) == (expected, 12)
    translate_file(cipher, tmp_path / "a.txt", tmp_path / "c.txt", limit=4)
    assert (tmp_path / "c.txt").read_text().endswith("\nfor item in items:\n")


@pytest.mark.parametrize(
    ("source", "output", "is_flagged"),
    [
        ("The rooms are big.", "Die 25 Zimmer sind groß.", True),
        ("We often stay there.", "Wir sind 10 Mal dort.", True),
        ("It has two rooms.", "Es hat 3 Zimmer.", True),
        ("The rooms are big.", "Die Zimmer sind groß [1].", True),
        ("It has twenty-five rooms.", "Es hat 25 Zimmer.", False),
        ("It has a hundred and ten rooms.", "Es hat 110 Zimmer und mehr.", False),
        ("It is on the third floor.", "Es liegt im 3. Stock.", False),
        ("It was built in the eighties.", "Es wurde in den 80ern gebaut.", False),
    ],
    ids=range(8),
)
def test_an_invented_number_is_flagged(fake, answer_with, source, output, is_flagged):
    answer_with(lambda _: output)
    assert reasons(fake, source) == ["changed_number"] * is_flagged


def test_a_long_run_of_flags_is_one_span():
    flags = "\U0001f1e9\U0001f1ea" * 400_000
    assert [span.output for span in marked_spans(f"Go {flags} now")] == [flags]
