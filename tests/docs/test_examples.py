"""Each page's ```python blocks run in order, in one namespace, in an empty folder. ```py marks one that cannot."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
PAGES = {
    page.relative_to(ROOT).as_posix(): text
    for page in (ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md")))
    if BLOCK.search(text := page.read_text(encoding="utf-8"))
}


@pytest.mark.parametrize("page", PAGES)
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    for block in BLOCK.finditer(PAGES[page]):
        blank_lines = "\n" * PAGES[page].count("\n", 0, block.start(1))  # so that a traceback names the page's line
        exec(compile(blank_lines + block[1], ROOT / page, "exec"), namespace)


def test_the_tutorial_is_among_them():
    assert "docs/tutorials/scripting.md" in PAGES
