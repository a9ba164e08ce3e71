"""Writes a release's memory of strings that later readers cut in another way.

In a checkout of the release, with this file's path as MAKE:

    PYTHONPATH=. python MAKE ARCHIVE.tar.xz
"""

import codecs
import sys
import tarfile
from pathlib import Path
from unittest.mock import patch

from accel_pipelines import translate_file

NEUTRAL = Path("/tmp/strings")  # A memory stores its outputs' absolute paths.
UNIT = '<trans-unit id="{}"><source>{}</source></trans-unit>'
XLIFF = f'<xliff version="1.2"><file><body>{UNIT.format(1, "plain")}{UNIT.format(2, "%s")}'
XLIFF += "</body></file></xliff>"
PO = 'msgid "{}"\nmsgstr ""\n\n'
# In each output, a person replaces the translation of "word".
SOURCES = {
    "link.json": '{"p": "plain", "a": "word @:a.b-c"}',
    "ordinal.json": '{"p": "plain", "a_ordinal_other": "{{count}}th word"}',
    "zero.json": '{"p": "plain", "a_zero": "no word", "a_other": "{{count}} things"}',
    "icu.properties": "p=plain\na={0, plural, one{# thing} other{# word}}\n",
    "icu.xlf": XLIFF % "{VAR_PLURAL, plural, other {a word}}",
    "symfony.xlf": XLIFF % "word %name%",
    "bars.json": '{"p": "plain", "a": "One word|:count words"}',
    "icu.po": PO.format("plain") + PO.format("{n, plural, other{# word}}"),
    "one.json": '{"p": "plain", "a": "{n, plural, one{One word} other{# words}}"}',
}
OPTIONS = {"tgt_lang": "lv", "progress": False}
PROMPT = "{target_language}: {text}"


def update(pipe, folder, **keywords):
    options = {"memory": folder / "memory.tm", "update": True, **OPTIONS, **keywords}
    for name in SOURCES:
        translate_file(pipe, folder / name, folder / f"lv.{name}", **options)


def make(archive):
    from accel_pipelines import pipeline

    pipe = pipeline("translation_en_to_de", "google-t5/t5-small", num_beams=1)
    for state in "edited", "learnt":
        (folder := NEUTRAL / state).mkdir(parents=True)
        for name, text in SOURCES.items():
            (folder / name).write_text(text)
        update(pipe, folder, prompt=PROMPT)
        for output in (folder / f"lv.{name}" for name in SOURCES):
            output.write_text(output.read_text().replace("jbeq", "EDIT"))
        if state == "learnt":
            update(pipe, folder, prompt=PROMPT)
    with tarfile.open(archive, "w:xz") as packed:
        packed.add(NEUTRAL, ".")


def answers(_, sentences):
    return [sentence_model.Output(codecs.encode(each, "rot13")) for each in sentences]


if __name__ == "__main__":
    from accel_pipelines.pipelines import sentence_model  # that commit's

    with patch.multiple(sentence_model.SentenceModel, translate=answers, can_align=False):
        make(sys.argv[1])
