"""A file job with a model that costs nothing: its speed, and ten million rows with kills.

--earlier names a checkout of another release, which gets a tenth of the lines.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from benchmarks.corpus import read_lines, spread_of
from benchmarks.free_model import enciphered

_JOB = Path(__file__).with_name("free_model.py")
_SHORT_ROWS = "Order {} has left.", "We have found item {}.", "Please pay invoice {} today."


def started(source: Path, cores: int, checkout: Path | None = None) -> subprocess.Popen[bytes]:
    paths = {"PYTHONPATH": str(checkout)} if checkout else {}
    command = [sys.executable, str(_JOB), str(source), str(cores)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, env=os.environ | paths)


def microseconds(
    folder: Path, lines: Sequence[str], cores: int, checkout: Path | None = None
) -> list[float]:
    """For a line: by the clock, and of the CPU in the job's own process."""
    (source := folder / "news.txt").write_text("\n".join([*lines, ""]), encoding="utf-8")
    seconds = json.loads(started(source, cores, checkout).communicate()[0])
    Path(f"{source}.de").unlink()
    Path(f"{source}.de.flags.jsonl").unlink(missing_ok=True)
    return [1e6 * each / len(lines) for each in seconds]


def news(data: Path) -> Iterator[str]:
    """Each line comes again and again with other words swapped, so that few are the same."""
    texts = [each.split() for each in read_lines(data / "en.txt")]
    for turn in range(10**6):
        for words in map(list, texts):
            if (inner := len(words) - 2) > 1:
                one, other = 1 + turn % inner, 1 + (turn + 1 + turn // inner) % inner
                words[one], words[other] = words[other], words[one]
            yield " ".join(words)


def speed(arguments: argparse.Namespace, folder: Path) -> None:
    lines, runs = list(islice(news(arguments.data), arguments.lines)), []
    for _ in range(arguments.rounds):
        one, (many, serial) = (
            microseconds(folder, lines, 1)[0],
            microseconds(folder, lines, arguments.cores),
        )
        few = lines[: len(lines) // 10]
        earlier = microseconds(folder, few, 1, arguments.earlier)[0] if arguments.earlier else 0
        runs.append((one, many, serial, earlier))
    one, many, serial, earlier = map(statistics.median, zip(*runs, strict=True))
    print(f"Lines a second: {1e6 / one:,.0f} on one core, and {1e6 / many:,.0f} on more")
    print(f"{arguments.cores} cores to one: {spread_of([run[0] / run[1] for run in runs])}")
    print(f"Serial: {serial:.1f} microseconds a line, which allows {1e6 / serial:,.0f} a second")
    if earlier:
        print(f"The earlier release: {1e6 / earlier:,.0f} lines a second")
        print(f"One core to that: {spread_of([run[3] / run[0] for run in runs])}")
        print(f"Its time to the serial part: {spread_of([run[3] / run[2] for run in runs])}")


def killed(arguments: argparse.Namespace, folder: Path) -> None:
    """Short rows that all differ. The job is killed three times, by how much it has written."""
    source, rows = folder / "rows.txt", range(1000, 1000 + arguments.rows)
    with source.open("w") as stream:
        stream.writelines(_SHORT_ROWS[row % 3].format(row) + "\n" for row in rows)
    size = source.stat().st_size
    for share in *arguments.kills, None:
        job, start, peaks, disk = started(source, arguments.cores), time.monotonic(), [], 0
        while job.poll() is None:
            with suppress(OSError, IndexError):  # Files and processes come and go.
                files = {x: x.stat().st_size for x in folder.rglob("*") if x.is_file()}
                disk = max(disk, sum(files.values()) - size)
                own = [n for x, n in files.items() if x.parent != folder and "state" not in x.name]
                peaks.append(_megabytes(job.pid))
                if share and sum(own) > share * size:
                    job.kill()
            time.sleep(1)
        half, end = max(peaks[: len(peaks) // 2]), f"Killed at {share:.0%}" if share else "Done"
        print(
            f"{end} after {time.monotonic() - start:,.0f} s. Memory: {half:,} MB in its first "
            f"half, and {max(peaks):,} in all. Disk: {disk / 1e6:,.0f} MB, for an input of "
            f"{size / 1e6:,.0f}."
        )
    with source.open() as sources, open(f"{source}.de", encoding="utf-8") as outputs:
        wrong = sum(enciphered(a) != b for a, b in zip(sources, outputs, strict=True))
    print(f"Wrong rows: {wrong:,}. Flags: {Path(f'{source}.de.flags.jsonl').exists()}")


def _megabytes(process: int) -> int:
    """With its workers, and with shared pages counted once. Linux only."""
    children = [Path(x).read_text() for x in Path(f"/proc/{process}/task").glob("*/children")]
    own = Path(f"/proc/{process}/smaps_rollup").read_text().split("\nPss:")[1].split()[0]
    return int(own) * 1024 // 10**6 + sum(map(_megabytes, map(int, " ".join(children).split())))


def main() -> None:
    parts = {part.__name__: part for part in (speed, killed)}
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("data", type=Path, help="a folder with en.txt")
    add("--parts", nargs="+", choices=parts, default=["speed"])
    add("--earlier", type=Path, help="a checkout of an earlier release, which gets a tenth")
    add("--cores", type=int, default=len(os.sched_getaffinity(0)))
    add("--lines", type=int, default=200_000)
    add("--rounds", type=int, default=3)
    add("--rows", type=int, default=10_000_000, help="in killed")
    add("--kills", type=float, nargs=3, default=[0.05, 0.1, 0.2], help="as shares of the output")
    arguments = parser.parse_args()
    for name in arguments.parts:
        with tempfile.TemporaryDirectory() as folder:
            parts[name](arguments, Path(folder))


if __name__ == "__main__":
    main()
