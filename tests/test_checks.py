"""The registry of checks, and what the docs say of them."""

import re
from pathlib import Path

import pytest

from accel_pipelines.translate.checks.registry import BROKEN, CHECKS

pytestmark = pytest.mark.version_independent
DOCS = Path(__file__).parents[1] / "docs"


def flags_in(page: str) -> dict[str, str]:
    table = (DOCS / page).read_text("utf-8").partition("\n| Reason |")[2].partition("\n\n")[0]
    rows = re.findall(r"(?m)^\| `(\w+)` \| (.*) \|$", table)
    return {id: re.sub(r"\]\(.*?\)|[\[`]", "", meaning) for id, meaning in rows}


def test_the_docs_list_every_check_with_its_description() -> None:
    documented = flags_in("speech.md") | flags_in("text.md")
    assert documented.keys() == CHECKS.keys()
    assert not [id for id in CHECKS if not documented[id].startswith(CHECKS[id].description)]


def test_the_docs_list_the_checks_that_count_as_broken() -> None:
    text = (DOCS / "commands.md").read_text("utf-8").partition("one of these [flags]")[2]
    assert set(re.findall(r"`(\w+)`", text.partition(". ")[0])) == BROKEN
