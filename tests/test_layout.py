"""Holds every file's imports to the table in docs/architecture.md."""

import ast
import graphlib
import re
from importlib import metadata
from pathlib import Path

import pytest

pytestmark = pytest.mark.version_independent
ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "accel_pipelines"
FILES = [file.relative_to(PACKAGE) for file in sorted(PACKAGE.rglob("*.py"))]


def parts_from_the_top():
    manual = (ROOT / "docs/architecture.md").read_text()
    rows = manual[manual.index("| Part |") :].split("\n\n")[0].splitlines()[2:]
    return [Path(name) for row in rows for name in re.findall("`(.+?)`", row.split("|")[1])]


def part_of(file):
    return file.parent if file.parent.name else file


def imported_files(file):
    for node in ast.walk(ast.parse((PACKAGE / file).read_text())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            assert not getattr(node, "level", 0), f"{file} has a relative import"
            for alias in node.names:
                top, *names = f"{getattr(node, 'module', '')}.{alias.name}".strip(".").split(".")
                if top == PACKAGE.name:
                    paths = ["/".join(names), "/".join(names[:-1])]
                    forms = [form for x in paths for form in (f"{x}.py", Path(x, "__init__.py"))]
                    yield next(Path(form) for form in forms if Path(form) in FILES)


def test_the_table_names_every_part():
    assert sorted(parts_from_the_top()) == sorted(set(map(part_of, FILES)))


def test_imports_point_down_the_table():
    rank = parts_from_the_top().index
    upward = [
        (file, other)
        for file in FILES
        for other in imported_files(file)
        if rank(part_of(other)) < rank(part_of(file)) and part_of(other) not in file.parents
    ]
    assert upward == []


def test_no_modules_import_each_other():
    graph = {file: set(imported_files(file)) for file in FILES}
    assert Path("kernels/cpu/gemm/formats.py") in graph[Path("kernels/cpu/gemm/microkernel.py")]
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(FILES)


def test_every_dependency_has_a_floor():
    requirements = [each for each in metadata.requires("accel-pipelines") if "'test'" not in each]
    unbounded = [each for each in requirements if not re.search("[>=]=", each.partition(";")[0])]
    assert len(requirements) > 10 and not unbounded
