#!/usr/bin/env python3
"""Write the router's allow-list into docs/auto.md. With --check, only fail if the page is out of date."""

import sys
from pathlib import Path

from workstead._runtime.router.table import PROGRAMS

PAGE = Path(__file__).parents[1] / "docs/auto.md"
START, END = "<!-- scripts/list-allowed.py writes this table -->\n", "<!-- end of the table -->\n"


def table() -> str:
    rows = ["| Program | Options and forms |", "| --- | --- |"]
    for name, program in sorted(PROGRAMS.items()):
        options = " ".join(sorted({*program.flags, *program.valued, *program.aliases}, key=lambda o: (len(o), o)))
        described = "; ".join(filter(None, [options and f"`{options}`", program.forms]))
        rows.append(f"| `{name}` | {described or 'No options'} |")
    return "\n".join(rows) + "\n"


if __name__ == "__main__":
    page = PAGE.read_text()
    fresh = f"{page[: page.index(START)]}{START}\n{table()}\n{page[page.index(END) :]}"
    if "--check" not in sys.argv:
        PAGE.write_text(fresh)
    elif fresh != page:
        sys.exit("docs/auto.md is out of date. Run scripts/list-allowed.py.")
