"""Spare `grep -r` the files that cannot hold a match. Most cannot, and handing a file to the engine costs the most."""

import fnmatch
import re
from collections.abc import Callable, Iterator

from workstead._fs.sweep import read_files, walk
from workstead._fs.view import View
from workstead._fs.volume import Spot
from workstead._runtime.router.form import Call
from workstead._worker.guard import has_any
from workstead.backends._shell.file_calls import LARGEST_FILE, locate_plainly

_MOST_FILES, _MOST_BYTES = 5000, 24 << 20  # handed to the engine at once


def candidates(view: View, cwd: str, call: Call, check_alive: Callable[[], None]) -> list[tuple[str, Spot]] | None:
    """Each file left, with its name as grep prints it. None leaves the search to the engine."""
    if call.program != "grep" or "-r" not in call.flags or "-c" in call.flags or not call.watch or not call.watch[1]:
        return None
    _, needles, ignore_case = call.watch
    assert needles is not None
    try:
        roots = [locate_plainly(view, cwd, path) for path in call.paths or ["."]]
        if not all(root.node.is_dir for root in roots):
            return None
        spots = [spot for root in roots for spot in _files(view, root, call, check_alive)]
        if any(spot.node.size > LARGEST_FILE for spot in spots):
            return None
        found = []
        for spot, data in read_files(view, spots):
            check_alive()
            if has_any(data, needles, ignore_case):
                name = (spot.given if call.paths else spot.given[2:]).decode(errors="surrogateescape")
                is_odd = not name.isprintable() or name[0] == "-" or len(name) > 1000 or name.count("/") > 40
                if is_odd or len(data) > _MOST_BYTES:
                    return None
                found.append((name, spot))
    except OSError:
        return None
    return sorted(found, key=lambda file: file[1].path.split(b"/")) if len(roots) == 1 else found


def batches(files: list[tuple[str, Spot]]) -> Iterator[list[tuple[str, Spot]]]:
    batch: list[tuple[str, Spot]] = []
    room = _MOST_BYTES
    for file in files:
        if (cost := file[1].node.size + _MOST_BYTES // _MOST_FILES) > room and batch:
            yield batch
            batch, room = [], _MOST_BYTES
        batch.append(file)
        room -= cost
    if batch:
        yield batch


def _files(view: View, root: Spot, call: Call, check_alive: Callable[[], None]) -> Iterator[Spot]:
    skipped = {name.encode() for name in call.values("--exclude-dir")}
    wanted = "--include" in call.flags
    globs = call.values("--include" if wanted else "--exclude")
    named = re.compile("|".join(map(fnmatch.translate, globs)).encode()).match if globs else None
    for children in walk(view, root, lambda folder: folder.name not in skipped):
        check_alive()
        yield from (spot for spot in children if spot.node.is_file and (not named or bool(named(spot.name)) == wanted))
