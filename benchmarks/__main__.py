"""Run the benchmarks, print a table for each topic, and exit with 1 if one fails or misses a target."""

import argparse
import pkgutil
import sys

from benchmarks import page, topics
from benchmarks.running import run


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
    faults = run(chosen, keep=page.write if arguments.write else lambda topic, rows: None)
    print(*faults or ["Every target is met."], sep="\n")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
