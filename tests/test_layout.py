"""Holds the imports to the table in docs/architecture.md."""

import ast
import re
from pathlib import Path

import pytest

pytestmark = pytest.mark.version_independent
ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "accel_pipelines"


def allowed_imports():
    """By part. The top-level modules that the table does not name are the leaves."""
    manual = (ROOT / "docs/architecture.md").read_text()
    table = manual[manual.index("| Part |") :].split("\n\n")[0].splitlines()[2:-1]
    rows = [line.strip("|").split("|") for line in table]
    names = [re.findall(r"`(\w+)", row[0]) for row in rows]
    leaves = {file.stem for file in PACKAGE.glob("[a-z]*.py")}.difference(*names)
    allowed = dict.fromkeys(leaves, leaves)
    for index, row in enumerate(rows):
        below = names[index:] if "all below" in row[2] else [re.findall(r"`(\w+)", row[2])]
        allowed |= dict.fromkeys(names[index], leaves.union(*below))
    return allowed


def imported_parts(file):
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            assert not getattr(node, "level", 0), f"{file} has a relative import"
            for alias in node.names:
                path = f"{getattr(node, 'module', '')}.{alias.name}".strip(".").split(".")
                if path[0] == PACKAGE.name:
                    yield path[1] if len(path) > 1 else "__init__"


def test_imports_point_the_way_that_the_table_says():
    allowed, found = allowed_imports(), set()
    for file in PACKAGE.rglob("*.py"):
        part = file.relative_to(PACKAGE).parts[0].removesuffix(".py")
        if not part.startswith("__"):
            found |= {(part, other) for other in imported_parts(file) if other != part}
    assert ("seq2seq", "kernels") in found
    assert [(part, other) for part, other in sorted(found) if other not in allowed[part]] == []
