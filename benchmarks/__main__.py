"""Run the benchmarks, print one table, and exit with 1 if any target is missed."""

import argparse
import importlib
import pkgutil
import sys
import tempfile
import time
from pathlib import Path

from benchmarks import page, topics
from benchmarks.harness import Row, table
from examples.sdists import CACHE


def main() -> int:
    known = [module.name for module in pkgutil.iter_modules(topics.__path__)]
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("topics", nargs="*", metavar="TOPIC", help=f"{', '.join(known)} (default: all)")
    parser.add_argument("--write", action="store_true", help="put the figures into docs/benchmarks.md")
    arguments = parser.parse_args()
    chosen = arguments.topics or known
    if unknown := [name for name in chosen if name not in known]:
        parser.error(f"there is no topic {unknown[0]!r}. Choose from: {', '.join(known)}")
    for name in chosen if arguments.write else ():
        page.places(page.PAGE.read_text().split("\n"), name)  # or it would say so only after the measuring

    rows: list[Row] = []
    CACHE.mkdir(exist_ok=True)
    for name in chosen:
        print(f"Measuring {name}", file=sys.stderr)
        began = time.monotonic()
        # Not in /tmp, which is often held in memory, where a sync costs nothing.
        with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
            measured = list(importlib.import_module(f"{topics.__name__}.{name}").rows(Path(scratch)))
        print(f"  took {time.monotonic() - began:.0f} s", file=sys.stderr)
        if arguments.write:
            page.write(name, measured)
        rows += measured
    print(table(rows))
    return 0 if all(row.met for row in rows) else 1


if __name__ == "__main__":
    sys.exit(main())
