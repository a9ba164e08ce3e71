"""Runs the snippets of the pages that are named, and writes their real output into them.

Each page runs in a copy of examples/. A `console` block's commands run, and so does a `python`
block, whose output is any `text` block after it. An `sh` block needs more than one machine has.
"""

import os
import re
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

ROOT = Path(__file__).parents[1]
_SNIPPET = re.compile(
    r"^```console\n(?P<commands>.*?)^```$(?!\n[^\n])"
    r"|^```python\n(?P<program>.*?)^```$(?P<output>\n\n```text\n.*?^```$)?",
    re.DOTALL | re.MULTILINE,
)
# Whether these show depends on the caches, and on the machine's speed.
_WAITING = re.compile(
    r"^(accel_pipelines is |.*Generated new authentication|[\d,]+ (of [\d,]+ \w+|\w+s)(,|$)).*\n",
    re.MULTILINE,
)


def with_real_output(page: str) -> str:
    with TemporaryDirectory() as place, ExitStack() as servers:
        folder = shutil.copytree(ROOT / "examples", Path(place, "examples"))

        def rerun(snippet: re.Match[str]) -> str:
            if program := snippet["program"]:
                output = _output([sys.executable, "-c", program], folder, subprocess.PIPE)
                shown = f"\n\n```text\n{output}```" * bool(snippet["output"])
                return f"```python\n{program}```{shown}"
            commands = re.findall(r"(?m)^\$ (.*)", snippet["commands"])
            lines = (f"$ {each}\n{_of_command(each, folder, servers)}" for each in commands)
            return f"```console\n{''.join(lines)}```"

        return _SNIPPET.sub(rerun, page)


def _of_command(command: str, folder: Path, servers: ExitStack) -> str:
    if not command.endswith("&"):
        return _output(["bash", "-o", "pipefail", "-c", command], folder, subprocess.STDOUT)
    server = servers.enter_context(
        _started(["bash", "-c", f"exec {command[:-1]}"], folder, subprocess.DEVNULL)
    )
    servers.callback(server.terminate)
    assert server.stdout
    if not (first := server.stdout.readline()):
        raise ChildProcessError(f"{command} did not start.")
    return first


def _output(command: list[str], folder: Path, errors: int) -> str:
    output, remarks = (process := _started(command, folder, errors)).communicate()
    if process.returncode:
        raise ChildProcessError(f"{command[-1]}\n{output}{remarks or ''}")
    lines = _WAITING.sub("", output).rstrip().splitlines()
    return "".join(f"{line.rstrip()}\n" for line in lines)


def _started(command: list[str], folder: Path, errors: int) -> subprocess.Popen[str]:
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    return subprocess.Popen(
        command, cwd=folder, env=os.environ | {"PATH": path}, encoding="utf-8",
        stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=errors,
    )  # fmt: skip


if __name__ == "__main__":
    for file in map(Path, sys.argv[1:]):
        file.write_text(with_real_output(file.read_text("utf-8")), "utf-8")
