"""A job in shards gives the bytes of one job."""

import json
import os
import random
import shutil
from pathlib import Path
from zipfile import ZipFile

import pyarrow
import pyarrow.parquet
import pytest

from accel_pipelines import BadRowError, ResumeError, import_memory, translate_file
from accel_pipelines.cli.main import main
from accel_pipelines.jobs import state, survey
from tests.cipher import enciphered
from tests.fake import FakeModel
from tests.formats.conftest import NAMES, sample
from tests.jobs.test_languages_of_jobs import lines_of, write

pytestmark = [pytest.mark.version_independent, pytest.mark.usefixtures("here")]
ROWS = [f"Item {number} is here" for number in range(600)]


def run(source="a.txt", target="b.txt", model=None, **options):
    return translate_file(model or FakeModel(), source, target, progress=False, **options)


def in_shards(source="a.txt", target="b.txt", total=4, **options):
    return [run(source, target, shard=(number, total), **options) for number in range(total)]


def files_in(folder):
    files = (each for each in Path(folder).rglob("*") if each.is_file())
    return {each.relative_to(folder): each.read_bytes() for each in files}


def check_against_one_job(source, target, total, **options):
    for folder in "one", "many":
        os.mkdir(folder)
    whole = run(source, f"one/{target}", **options)
    parts = in_shards(source, f"many/{target}", total, **options)
    assert os.listdir("many") == [parts[0].outputs[0].split(os.sep)[-2]]
    merged = run(source, f"many/{target}", merge=True, **options)
    assert files_in("many") == files_in("one") and os.listdir("many") == os.listdir("one")
    for name in "rows", "flags", "texts", "languages", "guarded_formulas", "glossary_terms_used":
        assert getattr(merged, name) == getattr(whole, name), name
    assert sum(each.rows for each in parts) == whole.rows + whole.dropped_rows
    return parts


def save(name, rows):
    records = [{"id": at, "text": row} for at, row in enumerate(rows)]
    if name.endswith(".parquet"):
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records), name, row_group_size=70)
    elif name.endswith(".jsonl"):
        write(name, *map(json.dumps, records))
    elif name.endswith(".csv"):
        write(name, "id,text", *(f'{at},"{row}"' for at, row in enumerate(rows)))
    else:
        write(name, *rows)
    return name


@pytest.mark.parametrize("seed", range(12))
def test_any_rows_in_any_number_of_shards(seed, answer_with, monkeypatch):
    choose = random.Random(seed)
    monkeypatch.setattr(survey, "_MARKS_FOR_EACH_SHARD", choose.choice([2, 256]))
    answer_with(lambda text: "" if "7" in text else enciphered(text))
    kinds = "", "Again and again", "Item {} is here", "=Item {}. It is late.\nGo home"
    rows = [choose.choice(kinds).format(at) for at in range(choose.choice([1, 3, 200]))]
    suffix = ["txt", "csv", "jsonl", "parquet"][seed % 4]
    options = {"glossary": {"late": None, "early": None}}
    if suffix != "txt":
        options |= {"columns": "text", "flagged": choose.choice(["keep", "mark", "drop"])}
        options |= {"tgt_lang": choose.choice(["de", "de,fr"])}
    source = save(f"a.{suffix}", rows)
    check_against_one_job(source, f"b.{suffix}", choose.choice([1, 2, 7]), **options)


@pytest.mark.filterwarnings("ignore")
def test_a_folder_with_every_kind_of_document():
    (folder := Path("in")).mkdir()
    for name in NAMES:
        sample(name, folder)
    write("in/empty.txt")
    parts = check_against_one_job("in", "out", 5, tgt_lang="de", include=["*", "*.json", "*.xml"])
    assert len(files_in("one")) > 15 and all(each.rows for each in parts)


def test_the_work_is_shared_evenly_and_done_once(answer_with):
    asked = answer_with(enciphered)
    write(
        "a.txt", *ROWS[:300], *(f"{row}, and here is more of the same again" for row in ROWS[300:])
    )
    sizes = []
    for number in range(4):
        run(shard=f"{number}/4")
        sizes.append(sum(map(len, asked)) - sum(sizes))
    assert len(asked) == 600 and max(sizes) < 1.05 * min(sizes)
    run(merge=True)
    assert len(asked) == 600


def test_a_stopped_shard_resumes_and_a_finished_one_is_left_alone(answer_with):
    def interrupting(text):
        if text == ROWS[-1]:
            raise KeyboardInterrupt
        return enciphered(text)

    write("a.txt", *ROWS)
    answer_with(interrupting)
    with pytest.raises(KeyboardInterrupt):
        in_shards(total=2)
    with pytest.raises(ResumeError, match="lacks the part of shard 1/2"):
        run(merge=True)
    asked = answer_with(enciphered)
    first, second = in_shards(total=2, overwrite=True)
    assert first.resumed_rows == first.rows and 0 < second.resumed_rows < second.rows
    left = ROWS[first.rows + second.resumed_rows :]  # Some of its chunk had their sentences.
    assert asked == left[-len(asked) :] and len(left) - len(asked) < 24
    run(merge=True)
    assert lines_of("b.txt") == list(map(enciphered, ROWS))
    assert sorted(os.listdir()) == ["a.txt", "b.txt"]


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        ({"model": FakeModel(settings={"num_beams": 2})}, "num_beams has changed from 2"),
        ({"tgt_lang": "fr"}, "target language has changed"),
        ({"glossary": {"Item": None}}, "glossary"),
        ({"split": False}, "split=False"),
        ({"source": "other.txt"}, "the input"),
    ],
)
def test_a_mismatched_shard_is_named(other, cause):
    write("a.txt", *ROWS[:40]), write("other.txt", *ROWS[:39], "Another row")
    in_shards()
    run(shard="2/4", restart=True, **other)
    for options in {"merge": True}, {"shard": "2/4"}:
        with pytest.raises(ResumeError, match=f"work of shard 2/4, as .*{cause}"):
            run(**options)
    with pytest.raises(ResumeError, match="work of shards 0/4, 1/4, 3/4, as"):
        run(merge=True, **other)
    assert not Path("b.txt").exists()
    run(shard="2/4", restart=True)
    run(merge=True)
    assert lines_of("b.txt") == list(map(enciphered, ROWS[:40]))


@pytest.mark.parametrize("damage", ["cut", "flipped", "copied", "newer"])
def test_a_damaged_part_is_named(damage):
    write("a.txt", *ROWS)
    in_shards()
    data = (part := Path("b.txt.shards/1-of-4.zip")).read_bytes()
    if damage == "copied":
        shutil.copy("b.txt.shards/0-of-4.zip", part)
    elif damage == "newer":
        with ZipFile(part, "w") as archive:
            archive.writestr("facts.json", '{"format_version": 2}')
    else:
        part.write_bytes(data[:-30] if damage == "cut" else data[:200] + b"??" + data[202:])
    with pytest.raises(ResumeError, match=r"1-of-4\.zip"):
        run(merge=True)
    assert not Path("b.txt").exists()
    run(shard="1/4", restart=True)
    assert run(merge=True).rows == 600


def test_the_parts_of_two_jobs():
    write("a.txt", *ROWS[:9])
    run(shard="0/3"), in_shards(total=2)
    with pytest.raises(ResumeError, match="in 2 shards, and of one in 3"):
        run(merge=True)
    with pytest.raises(ResumeError, match="shards 1/3, 2/3"):
        run(merge=True, shard="0/3")
    assert run(merge=True, shard="0/2").rows == 9 and os.listdir("b.txt.shards") == ["0-of-3.zip"]


def test_other_machines_draw_a_warning(monkeypatch):
    write("a.txt", *ROWS[:9])
    run(shard="0/2")
    monkeypatch.setattr(state, "installed_version", lambda name: "99")
    run(shard="1/2")
    with pytest.warns(UserWarning, match="Between shards 0/2 and 1/2, the version of"):
        run(merge=True)


def test_shards_only_read_the_memory_and_the_merge_records_the_output():
    write("a.txt", *ROWS[:9]), write("people.csv", "en,de", f"{ROWS[8]},Von Hand")
    import_memory("tm", "people.csv")
    before = Path("tm").read_bytes()
    in_shards(memory="tm", review="sheet.csv")
    assert Path("tm").read_bytes() == before
    run(merge=True, memory="tm", review="sheet.csv")
    assert lines_of("b.txt")[8] == "Von Hand" and len(lines_of("sheet.csv")) == 9
    write("a.txt", *ROWS[:10]), write("b.txt", "Edited", *lines_of("b.txt")[1:])
    report = run(update=True, memory="tm")
    assert (report.edits, report.sentences, lines_of("b.txt")[0]) == (1, 1, "Edited")


def test_a_bad_row_stops_every_shard_before_any_work(answer_with):
    asked = answer_with(enciphered)
    write("a.jsonl", *(json.dumps({"text": row}) for row in ROWS[:20]), "{")
    with pytest.raises(BadRowError, match="Line 21"):
        run("a.jsonl", "b.jsonl", shard="0/2", columns="text")
    assert not asked
    check_against_one_job("a.jsonl", "b.jsonl", 2, columns="text", skip_bad=True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"shard": "4/4"}, "from 0 to N - 1"),
        ({"shard": "1"}, "I/N"),
        ({"shard": 0}, "I/N"),
        ({"shard": "0/2", "target": "-"}, "needs files"),
        ({"shard": "0/2", "update": True}, "no update=True"),
        ({"shard": "0/2", "target": "taken.txt"}, "exists"),
        ({"merge": True}, "nothing to merge"),
    ],
)
def test_what_is_refused(options, message):
    write("a.txt", *ROWS[:9]), write("taken.txt", "Mine")
    with pytest.raises((ValueError, OSError), match=message):
        run(**options)
    assert sorted(os.listdir()) == ["a.txt", "taken.txt"]


def test_the_commands_with_a_server_for_each_shard(endpoint, capsys):
    command = ["translate", write("a.txt", *ROWS[:9]), "-o", "b.txt", "--model=small", "--to=de"]
    for number in 0, 1:
        assert main([*command, f"--endpoint={endpoint.url}", "--shard", f"{number}/2"]) == 0
    assert "Shard 1/2 is done" in capsys.readouterr().out
    endpoint.asked.clear()
    assert main([*command, f"--endpoint={endpoint.url}/other", "--merge"]) == 0
    assert lines_of("b.txt") == list(map(enciphered, ROWS[:9])) and not endpoint.asked


def test_a_finished_shard_finds_damage_to_its_records(fake):
    Path("a.txt").write_text("\n".join(ROWS))
    part = Path(translate_file(fake, "a.txt", "b.txt", shard="0/2").outputs[0])
    data = bytearray(part.read_bytes())
    data[200] ^= 1
    part.write_bytes(data)
    with pytest.raises(ResumeError, match=r"0/2.* is damaged"):
        translate_file(fake, "a.txt", "b.txt", shard="0/2")


def test_a_merge_counts_the_terms_of_detected_languages(fake):
    Path("a.txt").write_text("\n".join(ROWS))
    options = {"src_lang": "auto", "tgt_lang": "de,fr", "glossary": {"Item": None, "no": None}}
    for number in range(2):
        translate_file(fake, "a.txt", "{lang}.txt", shard=(number, 2), **options)
    report = translate_file(fake, "a.txt", "{lang}.txt", merge=True, **options)
    assert (report.glossary_terms, report.glossary_terms_used) == (4, 2)
