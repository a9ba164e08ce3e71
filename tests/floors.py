"""`python -m tests.floors EXTRA...` installs the project on the oldest releases that it allows."""

import re
import subprocess
import sys
from pathlib import Path

import tomllib

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]


def floor_of(requirement):
    """The requirement, pinned to its oldest release."""
    name, version = re.match(r"([\w\[\]-]+)[>=]=([\d.]*\d)", requirement).groups()
    return f"{name}=={version}"


if __name__ == "__main__":
    extras = sys.argv[1:]
    optional = [each for extra in extras for each in PROJECT["optional-dependencies"][extra]]
    pins = map(floor_of, PROJECT["dependencies"] + optional)
    project = f"{ROOT}[{','.join(['test', *extras])}]"
    subprocess.run([sys.executable, "-m", "pip", "install", "-e", project, *pins], check=True)
