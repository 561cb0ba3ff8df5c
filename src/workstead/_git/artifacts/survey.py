"""What a push could get wrong about its folder without failing."""

from collections.abc import Iterator
from contextlib import suppress

from workstead._errors import GitError
from workstead._fs.paths import TREES, to_text
from workstead._git.call import Call
from workstead._git.settings import Settings
from workstead._git.storage.folder import Folder
from workstead._git.storage.trees import SUBMODULE, Listing, directories_of


def left_out(call: Call, pushed: Listing) -> list[str]:
    """What the folder has and the commit lacks. A directory stands for all that is in it, and ends in a slash."""

    def paths() -> Iterator[bytes]:
        directories, waiting = directories_of(pushed), [(b"", call.view.locate(call.cwd))]
        while waiting:
            call.check_alive()
            prefix, directory = waiting.pop()
            for spot in call.view.children(directory):
                if (path := prefix + spot.name) in directories and spot.node.is_dir:
                    waiting.append((path + b"/", spot))
                elif path != b".git" and (path not in pushed or pushed[path][0] == SUBMODULE):
                    yield path + b"/" * spot.node.is_dir

    return [to_text(path) for path in sorted(paths())]


def clone_around(call: Call, url: str) -> str | None:
    """The top of the repository that the folder lies inside, if that has this remote."""
    path = call.cwd
    with suppress(GitError, OSError):
        while path not in TREES:
            path = path.rpartition(b"/")[0]
            if (config := Folder(call.view, call.view.locate(path)).read(b".git/config")) is not None:
                urls = [value for key, value in Settings(call, config).in_order if key.endswith(".url")]
                return to_text(path) if url in urls else None
    return None
