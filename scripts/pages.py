"""Writing generated tables into the manual's pages."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

DOCS = Path(__file__).resolve().parents[1] / "docs"
IMAGES = DOCS / "images"


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """A Markdown table."""
    lines = (header, ["---"] * len(header), *rows)
    return "\n".join("| " + " | ".join(str(cell).replace("|", "&#124;") for cell in line) + " |" for line in lines)


def fill(page: Path, section: str, text: str) -> None:
    """Put `text` between the comments `<!-- SECTION -->` and `<!-- end -->` of `page`."""
    before = page.read_text(encoding="utf-8")
    pattern = rf"(<!-- {re.escape(section)} -->).*?(<!-- end -->)"
    after, count = re.subn(pattern, lambda found: f"{found[1]}\n\n{text}\n\n{found[2]}", before, flags=re.DOTALL)
    if count != 1:
        raise ValueError(f"{page} has {count} places for {section!r}, and needs one.")
    if after != before:  # `mkdocs serve` builds again at every write
        page.write_text(after, encoding="utf-8")
