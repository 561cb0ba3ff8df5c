"""Who uses which image.

A pin lies in a workspace's settings. So that nobody need open every database to find one, a workspace leaves a mark
under the image's digest before it stores the pin. A mark may outlive its pin, and is checked before it is believed.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from workstead._errors import BusyError, Error, FormatError, NotFoundError
from workstead._home.layout import Layout
from workstead._home.names import Name
from workstead._host.directory import make_private, sync
from workstead._images import Images
from workstead._images.names import is_digest

_USERS = "users"

Described = list[dict[str, Any]] | None  # backends, as they are stored


def pins_in(backends: Described) -> dict[str, str | None]:
    """Each digest, and the name that it was asked for by."""
    return {entry["image"]["digest"]: entry["image"]["name"] for entry in backends or () if "image" in entry}


@contextmanager
def pinning(layout: Layout, name: Name, backends: Described, *, present: bool = True) -> Iterator[None]:
    """Store `backends` in the workspace meanwhile. With `present`, an image that is not in the home is refused."""
    if not (digests := pins_in(backends)):
        yield
        return
    make_private((images := Images(layout.path)).path)
    with images.hold():
        for digest in digests:
            if not is_digest(digest):
                raise FormatError(f"The settings of {name} are damaged: {digest!r:.80} is not an image's digest.")
            if present:
                images.resolve(digest)
            if not (mark := _marks(layout, digest) / name.project / name.name).exists():
                make_private(mark.parent)
                mark.touch(0o600)
                sync(mark.parent)
        yield


def users(layout: Layout, digest: str) -> Iterator[str]:
    """While holding the images alone. Workspaces come first, since until its end one can still save a template."""
    from workstead._home.templates import Templates

    for mark in sorted(_marks(layout, digest).glob("*/*")):
        if user := _workspace_using(layout, Name(mark.parent.name, mark.name), digest):
            yield user
        else:
            mark.unlink()
    for name in (templates := Templates(layout)).names():
        try:
            if digest in pins_in(templates.load(name).get("backends")):
                yield f"the template {name}"
        except NotFoundError:
            continue
        except (OSError, Error):
            yield f"the template {name} (perhaps: it cannot be read)"


def forget_deleted(layout: Layout) -> None:
    """Remove the marks of workspaces that are gone."""
    if not (folder := (images := Images(layout.path)).path / _USERS).exists():
        return
    with images.hold(alone=True):
        for mark in list(folder.glob("*/*/*")):
            if not layout.folder(Name(mark.parent.name, mark.name)).exists():
                mark.unlink()
        for path in [*folder.glob("*/*"), *folder.glob("*")]:
            with suppress(OSError):  # it has marks still
                path.rmdir()


def _workspace_using(layout: Layout, name: Name, digest: str) -> str | None:
    try:
        with layout.inspected(name) as found:
            if digest in pins_in(found.setting("backends")):
                return f"the workspace {name}"
        layout.hold(name, alone=True).release()
    except NotFoundError:
        pass
    except BusyError:  # whoever opened it before its image was changed still runs on this one
        return f"the workspace {name} (until it is closed)"
    except (OSError, Error):
        return f"the workspace {name} (perhaps: it cannot be read)"
    return None


def _marks(layout: Layout, digest: str) -> Path:
    return Images(layout.path).path / _USERS / digest.removeprefix("sha256:")
