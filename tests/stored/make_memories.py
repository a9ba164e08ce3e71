"""Writes the fixtures of a release that has a translation memory, with that release's code.

In a checkout of the release, with this file's path as MAKE:

    PYTHONPATH=. python MAKE FOLDER

The model is the stored export, with ROT13 for its answers, so that tests can state every text.
"""

import codecs
import io
import json
import lzma
import os
import shutil
import subprocess
import sys
import wave
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

import numpy as np
import openpyxl
from accel_pipelines.jobs.speech.recognizer import Recognizer, Segment
from accel_pipelines.pipelines.sentence_model import Output, SentenceModel

from accel_pipelines import export_memory, import_memory, pipeline, translate_file
from accel_pipelines.cli.main import main as command
from accel_pipelines.jobs.work_directory import WorkDirectory

NEUTRAL = Path("/tmp/project")  # A memory stores its outputs' absolute paths.
CUE = "{0}\n00:00:0{0},000 --> 00:00:0{0},900\n{1}\n\n"
SOURCES = {
    "notes.txt": "good morning\nthe house is old\nthank you\nthe river is cold\n",
    "shop.csv": "id,text\ndoor,open\nstate,open\ncolour,red\nsize,small\n",
    "guide.md": "# the guide\n\nclick **here** to start\n\nread [the manual](a.html) first\n",
    "app.po": 'msgid ""\nmsgstr "Content-Type: text/plain; charset=UTF-8\\n"\n'
    + "".join(f'\nmsgid "{text}"\nmsgstr ""\n' for text in ("save it", "print it", "close it")),
    "film.srt": "".join(CUE.format(*cue) for cue in enumerate(["hello.", "come in.", "sit."], 1)),
    "site/index.md": "welcome home\n\nsee the shop\n\n![](logo.png)\n",
    "site/logo.png": "the first logo",
    "news.txt": "the train is late\nthe bus is full\n",
}
JOBS = {
    "notes.txt": {},
    "shop.csv": {"columns": "text"},
    "stock.xlsx": {"columns": "text"},
    "guide.md": {},
    "app.po": {},
    "film.srt": {},
    "site": {},
    "news.txt": {"review": "sheet.csv"},
}
# In each output, what is replaced before an update, and what after the last one.
LEARNT = [
    ("notes.de.txt", "tbbq zbeavat", "Guten Morgen"),
    ("shop.de.csv", "door,open,bcra", "door,open,Öffnen"),
    ("shop.de.csv", "state,open,bcra", "state,open,Offen"),
    ("stock.de.xlsx", "oyhr", "Blau"),
    ("guide.de.md", "pyvpx **urer** gb fgneg", "Zum Start **hier** klicken"),
    ("app.de.po", '#, fuzzy\nmsgid "save it"', 'msgid "save it"'),
    ("film.de.srt", "uryyb.", "Hallo."),
    ("site.de/index.md", "jrypbzr ubzr", "Willkommen"),
]
NOT_LEARNT = [
    ("notes.de.txt", "gur evire vf pbyq", "Der Fluss ist kalt"),
    ("shop.de.csv", "erq", "Rot"),
    ("stock.de.xlsx", "terra", "Grün"),
    ("guide.de.md", "ernq [gur znahny](a.html) svefg", "Erst [das Handbuch](a.html) lesen"),
    ("app.de.po", '#, fuzzy\nmsgid "print it"\nmsgstr "cevag vg"',
     'msgid "print it"\nmsgstr "Drucken"'),
    ("film.de.srt", "pbzr va.", "Herein."),
    ("site.de/index.md", "frr gur fubc", "Zum Laden"),
    ("sheet.csv", "gur genva vf yngr,", "gur genva vf yngr,Der Zug ist spät"),
]  # fmt: skip
TMX = (
    '<tmx><header srclang="en"/><body><tu><tuv xml:lang="en"><seg>so <bpt i="1">&lt;b></bpt>far'
    '<ept i="1">&lt;/b></ept></seg></tuv><tuv xml:lang="fr"><seg>si <bpt i="1">&lt;b></bpt>loin'
    '<ept i="1">&lt;/b></ept></seg></tuv></tu></body></tmx>'
)
WORDS = ["apple", "river", "stone", "cloud", "tiger", "piano"]
LINES = [f"the {one} is near the {other}" for one in WORDS for other in WORDS[:4]]


def write(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(text.encode())


def replace(name, old, new):
    if name.endswith(".xlsx"):
        book = openpyxl.load_workbook(name)
        [cell] = (cell for row in book.active for cell in row if cell.value == old)
        cell.value = new
        book.save(name)
    else:
        text = Path(name).read_bytes().decode()
        assert text.count(old) == 1, text
        write(name, text.replace(old, new))


def run(source, target=None, stop=None, **options):
    """`stop` is called in the second batch. Returns the sentences that were translated."""
    done = []

    def translate(_, sentences):
        if done and stop:
            stop()
        done.extend(sentences)
        return [Output(codecs.encode(each, "rot13")) for each in sentences]

    with (
        patch("accel_pipelines.jobs.workers._FIRST_CHARACTERS", 200),
        patch("accel_pipelines.jobs.overlapping._BATCHES_AT_ONCE", 1),
        patch.multiple(SentenceModel, translate=translate, can_align=False, can_assess=False),
        suppress(KeyboardInterrupt),
    ):
        target = target or Path(source).with_stem(f"{Path(source).stem}.de")
        translate_file(pipeline(model=NEUTRAL / "export"), source, target, **options)
    return done


def update(source, **options):
    return run(source, memory="memory.tm", update=True, progress=False, **options)


def interrupt(*_):
    raise KeyboardInterrupt


def write_project():
    for name, text in SOURCES.items():
        write(name, text)
    book = openpyxl.Workbook()
    for row in ("id", "text"), (1, "blue"), (2, "green"), (3, "black"):
        book.active.append(row)
    book.save("stock.xlsx")
    for name, text in [
        ("a.csv", "en,de\nthank you,Dank\n"),
        ("a.csv", "en,de\nthank you,Danke\n"),
        ("a.tmx", TMX),
    ]:
        write(name, text)
        import_memory("memory.tm", name)
        os.remove(name)
    for edits in LEARNT, NOT_LEARNT:
        for source, options in JOBS.items():
            update(source, **options)
        for each in edits:
            replace(*each)
    export_memory("memory.tm", "export.csv")


def write_killed(moment):
    """An update has learnt an edit, and then dies."""
    write("notes.txt", "good morning\nthank you\n")
    update("notes.txt")
    replace("notes.de.txt", "gunax lbh", "Danke")
    write("notes.txt", "\n".join([*LINES, "good morning", "thank you", ""]))
    assert subprocess.run([sys.executable, __file__, "--die", moment]).returncode == 9
    os.remove("memory.tm-shm")  # SQLite makes it again.


def die(moment):
    with patch.object(WorkDirectory, "publish", lambda *_, **__: os._exit(9)):
        update("notes.txt", stop=(lambda: os._exit(9)) if moment == "translating" else None)


def write_stopped():
    write("in/a.txt", "\n".join([*LINES[:4], ""]))
    write("in/b.po", SOURCES["app.po"])
    write("in/c.md", SOURCES["guide.md"])
    write("in/d.csv", "\n".join(["text", *LINES[4:], ""]))
    return run("in", "out", stop=interrupt, progress=False)


def write_speech():
    """Eight windows, each with a tone and a length of its own. Ctrl-C comes after six."""
    tones = [np.resize(np.arange(-n, n) * 100, n * 16_000) for n in range(20, 28)]
    samples = np.concatenate([np.pad(each, (0, 16_000)) for each in tones]).astype("<i2")
    with wave.open(stream := io.BytesIO(), "wb") as file:
        file.setparams((1, 2, 16_000, 0, "NONE", ""))
        file.writeframes(samples.tobytes())
    Path("a.wav").write_bytes(stream.getvalue())
    done = []

    def recognize(_, windows):
        if done:
            interrupt()
        done.extend(f"Stored window {at}." for at in range(len(windows)))
        return [[Segment(0, 9, text, "en", None)] for text in done]

    options = "--model openai/whisper-tiny --precision float32 --threads 1 --from en"
    with patch.object(Recognizer, "recognize", recognize):
        assert command(f"transcribe a.wav -o a.txt {options}".split()) == 130
    Path("a.wav.xz").write_bytes(lzma.compress(stream.getvalue()))
    os.remove("a.wav")
    return {"options": options, "done": done}


def main(folder):
    folder, answers = Path(folder).resolve(), {"jobs": JOBS, "lines": LINES}
    shutil.copytree(Path(__file__).parent / "e647cbe" / "export", NEUTRAL / "export")
    for name, make, *arguments in [
        ("project", write_project),
        ("killed-translating", write_killed, "translating"),
        ("killed-publishing", write_killed, "publishing"),
        ("stopped", write_stopped),
        ("speech", write_speech),
    ]:
        (NEUTRAL / name).mkdir()
        os.chdir(NEUTRAL / name)
        if found := make(*arguments):
            answers[name] = found
    os.chdir("/")
    shutil.rmtree(NEUTRAL / "export")
    (NEUTRAL / "answers.json").write_text(json.dumps(answers, indent=1) + "\n")
    shutil.move(NEUTRAL, folder)


if __name__ == "__main__":
    die(sys.argv[2]) if sys.argv[1] == "--die" else main(sys.argv[1])
