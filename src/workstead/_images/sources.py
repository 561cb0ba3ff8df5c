"""Where an image is pulled from: a registry, or an archive or OCI layout on this machine."""

import errno
import gzip
import hashlib
import lzma
import os
import posixpath
import re
import tarfile
import zlib
from pathlib import Path
from typing import Protocol

from workstead._errors import Error, FormatError, InvalidArgumentError, UnavailableError, file_error
from workstead._images.names import checked_name, is_digest, repository
from workstead._images.tools import ToolError, Tools
from workstead._images.unpack import DRAFT_IMAGE, this_platform

_ARCHIVE_SUFFIX = r"(\.(tar|tgz|gz|bz2|xz|zst|oci))+$"
_NO_PLATFORM = "no image found in"  # the manifest list, or the image index
# umoci reads no zstd, and an OCI layout holds no signatures.
_COPY = ("copy", "--remove-signatures", "--dest-compress-format=gzip", "--dest-compress-level=1")


class Source(Protocol):
    called: str

    def default_name(self) -> str: ...

    def digest(self, tools: Tools) -> str:
        """That of its manifest as the source has it, so that another home can pull the same."""

    def copy(self, tools: Tools, digest: str) -> None:
        """Into the draft's layout, checking each part against its digest."""


def source_of(given: str | os.PathLike[str], plain_http: bool) -> Source:
    """What looks like a path is never sent to a registry."""
    if not isinstance(given, str):
        return Local(Path(given))
    transport, _, rest = given.partition(":")
    if given.startswith("docker://"):
        return Registry(given.removeprefix("docker://"), plain_http)
    if os.path.isfile(given) or os.path.isfile(os.path.join(given, "oci-layout")):
        return Local(Path(given))
    if transport in ("oci", "oci-archive", "docker-archive") and rest:
        path, _, member = rest.partition(":")
        return Local(Path(path), member)
    if given.startswith(("/", ".", "~")) or given.endswith("/") or re.search(_ARCHIVE_SUFFIX, given):
        return Local(Path(given))
    if is_digest(given):
        raise InvalidArgumentError(f"A digest does not say where to pull from. Write REPOSITORY@{given}.")
    if "://" in given:
        raise InvalidArgumentError("Write the image with no scheme, as in registry.example.com/tools:1.2.")
    return Registry(given, plain_http)


class Registry:
    def __init__(self, reference: str, plain_http: bool) -> None:
        self.called = checked_name(reference)
        self._verify = "false" if plain_http else "true"

    def default_name(self) -> str:
        return self.called

    def digest(self, tools: Tools) -> str:
        if asked := self.called.partition("@")[2]:
            return asked
        try:
            return _digest(tools, f"--tls-verify={self._verify}", f"docker://{self.called}")
        except ToolError as error:
            raise self._failed(error) from None

    def copy(self, tools: Tools, digest: str) -> None:
        exact = f"docker://{repository(self.called)}@{digest}"  # the tag may have moved since
        try:
            tools.run(*tools.skopeo, *_COPY, f"--src-tls-verify={self._verify}", exact, f"oci:{DRAFT_IMAGE}")
        except ToolError as error:
            raise self._failed(error) from None

    def _failed(self, error: ToolError) -> Error:
        if _NO_PLATFORM in str(error):
            return _wrong_platform(self.called)
        advice = "Check its name and the network, and try again."
        if "HTTP response to HTTPS client" in str(error):
            advice = "The registry speaks plain HTTP: allow that with --plain-http, or plain_http=True."
        elif re.search("(?i)digest did not match|does not match provided", str(error)):
            advice = "What came does not match its digest: try again, or push it to the registry again."
        elif re.search("unauthorized|authentication required|denied", str(error)):
            advice = "Check its name, and sign in with `skopeo login` or `docker login`."
        return UnavailableError(f"{self.called} could not be pulled. {advice} {error}")


class Local:
    def __init__(self, path: Path, member: str = "") -> None:
        self.called = str(path)
        self._path = path.expanduser().absolute()
        if not self._path.exists():
            raise file_error(errno.ENOENT, self.called)
        self._member = member
        self._transport = ""  # known once it is placed

    @property
    def _reference(self) -> str:
        return f"{self._transport}:source" + (f":{self._member}" if self._member else "")

    def default_name(self) -> str:
        stem = re.sub(_ARCHIVE_SUFFIX, "", Path(os.path.normpath(self._path)).name.lower())
        try:
            return checked_name(stem)
        except InvalidArgumentError:
            raise InvalidArgumentError(f"{stem!r} cannot name an image. Give a name, with --name or name=.") from None

    def digest(self, tools: Tools) -> str:
        self._transport = self._place(tools.bench / "source")
        try:
            return _digest(tools, self._reference)
        except ToolError as error:
            raise self._failed(error) from None

    def copy(self, tools: Tools, digest: str) -> None:
        try:
            tools.run(*tools.skopeo, *_COPY, self._reference, f"oci:{DRAFT_IMAGE}")
        except ToolError as error:
            raise self._failed(error) from None

    def _place(self, source: Path) -> str:
        """Put it on the workbench, and return skopeo's word for its kind."""
        names = set()
        if self._path.is_file():
            try:
                _decompress(self._path, source)
                with tarfile.open(source, "r:") as archive:
                    names = {posixpath.normpath(member.name) for member in archive}
            except (tarfile.TarError, EOFError, gzip.BadGzipFile, zlib.error, lzma.LZMAError):
                raise FormatError(
                    f"{self.called} is damaged, or is no tar archive (plain, gzip, bzip2 or xz). Save it again."
                ) from None
        elif (self._path / "oci-layout").is_file():
            source.symlink_to(self._path)
            return "oci"
        if "manifest.json" in names:  # first, since Docker's also have an OCI index, of platforms that they may lack
            return "docker-archive"
        if "oci-layout" in names:
            return "oci-archive"
        raise FormatError(f"{self.called} holds no image. Give an OCI layout, or a file that `docker save` wrote.")

    def _failed(self, error: ToolError) -> Error:
        if _NO_PLATFORM in str(error):
            return _wrong_platform(self.called)
        if re.search("more than one image|expected 1 item", str(error)):
            return InvalidArgumentError(
                f"{self.called} holds several images. Choose one: {self._transport}:{self.called}:NAME."
            )
        return FormatError(f"{self.called} could not be read as an image. {error}")


def _decompress(path: Path, plain: Path) -> None:
    # skopeo would do this again for each layer, and fails on some sound gzip files.
    with path.open("rb") as file, tarfile.open(fileobj=file) as archive:
        if (content := archive.fileobj) is file:
            plain.symlink_to(path)
            return
        content.seek(0)
        with plain.open("wb") as copy:
            copy.writelines(iter(lambda: content.read(1 << 20), b""))


def _wrong_platform(called: str) -> Error:
    return InvalidArgumentError(
        f"{called} has no image for this machine, which is {this_platform()}. Get one that has."
    )


def _digest(tools: Tools, *arguments: str) -> str:
    return "sha256:" + hashlib.sha256(tools.output(*tools.skopeo, "inspect", "--raw", *arguments)).hexdigest()
