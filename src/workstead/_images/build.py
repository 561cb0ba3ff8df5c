"""Build an image from a Dockerfile, with buildah and a storage that lasts for that one build."""

import codecs
import errno
import os
import re
import shutil
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from workstead._errors import InvalidArgumentError, UnavailableError, file_error
from workstead._images.bases import bases_among
from workstead._images.catalog import LAYOUT, Images
from workstead._images.tools import ToolError, Tools
from workstead._images.unpack import DRAFT_IMAGE

_ID_TABLES = ("/etc/subuid", "/etc/subgid")
_IGNORE_FILES = (".containerignore", ".dockerignore")
NEEDS_IDS = (
    "Without root, buildah needs subordinate ids for RUN. Install the uidmap package, and give this user some: "
    "`sudo usermod --add-subuids 100000-165535 --add-subgids 100000-165535 $USER`."
)


class Recipe:
    def __init__(
        self, context: str | os.PathLike[str], dockerfile: str | os.PathLike[str] | None, args: Mapping[str, str]
    ) -> None:
        self._context = Path(context).expanduser().resolve()
        if not self._context.is_dir():
            raise file_error(errno.ENOTDIR if self._context.exists() else errno.ENOENT, os.fspath(context))
        if not (isinstance(args, Mapping) and all(_is_argument(*pair) for pair in args.items())):
            raise InvalidArgumentError("Build arguments map names to text, as in {'VERSION': '1.2'}.")
        self._args = args
        # Relative to the working folder, as for Docker, or else to the context.
        choices = [Path(dockerfile).expanduser(), self._context / dockerfile] if dockerfile else []
        choices = choices or [self._context / name for name in ("Dockerfile", "Containerfile", "dockerfile")]
        self._dockerfile = next(filter(Path.exists, choices), choices[0])
        self._text = _plain_lines(self._dockerfile)

    def build(self, tools: Tools, images: Images, called: str) -> None:
        """Into the draft's layout."""
        bench = tools.bench
        buildah = ["buildah", f"--root={bench}/storage", f"--runroot={bench}/run", "--storage-driver=vfs"]
        if os.geteuid():  # who may have no subordinate ids to give files to
            buildah.append("--storage-opt=vfs.ignore_chown_errors=true")
        (recipe := bench / f"Dockerfile-{bench.name}").write_bytes(self._text)
        (bench / "ignore").write_bytes(self._ignored(images.path.parent))
        try:
            self._offer_bases(tools, images, buildah)
            tools.run(
                *buildah,
                "bud",
                "--isolation=chroot",
                "--format=docker",  # the other ignores SHELL
                f"--file={recipe.name}",  # relative, since it would be split at a comma
                f"--ignorefile={bench}/ignore",
                f"--iidfile={bench}/built",
                *(f"--build-arg={name}={value}" for name, value in self._args.items()),
                str(self._context),
            )
            tools.run(*buildah, "push", (bench / "built").read_text().removeprefix("sha256:"), f"oci:{DRAFT_IMAGE}")
        except ToolError as error:
            if os.geteuid() and "supplemental groups" in str(error):
                raise UnavailableError(NEEDS_IDS) from None
            raise InvalidArgumentError(f"The build of {called} failed. {error}") from None
        finally:
            if os.geteuid():  # files of subordinate ids can be removed only from inside their namespace
                with suppress(ToolError):
                    tools.output(*buildah, "unshare", "rm", "-rf", f"{bench}/storage")

    def _offer_bases(self, tools: Tools, images: Images, buildah: list[str]) -> None:
        with images.hold():
            names = images.names()
            for name in bases_among(names, self._text.decode(errors="replace"), self._args.values()):
                link = tools.bench / f"base-{os.urandom(4).hex()}"
                link.symlink_to(images.folder(names[name]) / LAYOUT)
                loaded = tools.output(*buildah, "pull", "--quiet", f"oci:{link.name}").decode().split()[-1]
                tools.output(*buildah, "tag", loaded, name)

    def _ignored(self, home: Path) -> bytes:
        choices = [Path(f"{self._dockerfile}{name}") for name in _IGNORE_FILES]
        choices += [self._context / name for name in _IGNORE_FILES]
        patterns = next(map(_plain_lines, filter(Path.is_file, choices)), b"")
        if home.is_relative_to(self._context):  # or `COPY .` would take every workspace, and the build itself
            patterns += b"\n" + re.sub(rb"([][*?\\])", rb"\\\1", os.fsencode(home.relative_to(self._context)))
        return patterns


def lacks_ids() -> bool:
    """Whether this user's builds would fail at their first RUN."""
    if not (uid := os.geteuid()):
        return False
    import pwd

    owners = {str(uid)}
    with suppress(KeyError):
        owners.add(pwd.getpwuid(uid).pw_name)
    try:
        tables = [Path(path).read_text(errors="replace").splitlines() for path in _ID_TABLES]
    except OSError:
        return True
    is_listed = all(any(line.partition(":")[0] in owners for line in table) for table in tables)
    return not (is_listed and shutil.which("newuidmap"))


def _is_argument(name: object, value: object) -> bool:
    return (
        isinstance(name, str) and isinstance(value, str) and bool(re.fullmatch("[^=\0]+", name)) and "\0" not in value
    )


def _plain_lines(path: Path) -> bytes:
    return path.read_bytes().removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n")
