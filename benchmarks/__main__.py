"""Run the benchmarks, print one table, and exit with 1 if any target is missed."""

import argparse
import importlib
import pkgutil
import sys
import tempfile
from pathlib import Path

from benchmarks import topics
from benchmarks.harness import Row, table
from examples.sdists import CACHE


def main() -> int:
    known = [module.name for module in pkgutil.iter_modules(topics.__path__)]
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("topics", nargs="*", metavar="TOPIC", help=f"{', '.join(known)} (default: all)")
    chosen = parser.parse_args().topics or known
    if unknown := [name for name in chosen if name not in known]:
        parser.error(f"there is no topic {unknown[0]!r}. Choose from: {', '.join(known)}")

    rows: list[Row] = []
    CACHE.mkdir(exist_ok=True)
    for name in chosen:
        print(f"Measuring {name}", file=sys.stderr)
        # Not in /tmp, which is often held in memory, where a sync costs nothing.
        with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
            rows += importlib.import_module(f"{topics.__name__}.{name}").rows(Path(scratch))
    print(table(rows))
    return 0 if all(row.met for row in rows) else 1


if __name__ == "__main__":
    sys.exit(main())
