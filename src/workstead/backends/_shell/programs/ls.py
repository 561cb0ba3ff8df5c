"""`ls`, as GNU's prints to a pipe. Sizes, blocks and link counts of directories are those of ext4."""

import errno
import stat
import time
from contextlib import suppress
from typing import NamedTuple

from workstead._fs.volume import Spot
from workstead._runtime.job import UnforeseenError
from workstead.backends._shell.programs.call import Answer, ProgramCall, UncoveredError

_BLOCK = 4096
_LINK_IN_INODE = 60  # a shorter target takes no block
_HALF_A_YEAR = 31_556_952 * 10**9 // 2
_MONTHS = "JanFebMarAprMayJunJulAugSepOctNovDec"
_ROOT_LINKS = 10
_NO_COLOUR = ("--color=never", "--color=auto")  # its output is never a terminal
_OTHER_LAYOUTS = {"BLOCKSIZE", "BLOCK_SIZE", "LS_BLOCK_SIZE", "QUOTING_STYLE", "TIME_STYLE"}


class _File(NamedTuple):
    name: bytes
    mode: int
    size: int
    mtime_ns: int
    spot: Spot | None  # None for the directory above a tree's root


def run(call: ProgramCall) -> Answer:
    call = call._replace(args=[word for word in call.args if call.exact or word not in _NO_COLOUR])
    options, paths = call.options("1AFRSadhlrt")
    if call.exact and "-l" in options and call.env.get("TZ", "UTC") not in ("UTC", "UTC0", "Etc/UTC"):
        raise UnforeseenError("it shows times in another time zone")
    if call.output and "-R" in options and options.keys() & {"-l", "-t", "-S"}:
        raise UnforeseenError("it may list its own output")
    if call.env.keys() & _OTHER_LAYOUTS:
        raise UncoveredError("ls is asked for an unusual layout")
    return _Listing(call, list(options)).of(paths)


class _Listing:
    def __init__(self, call: ProgramCall, flags: list[str]) -> None:
        self._call = call
        self._flags = flags
        self._hidden = next((flag for flag in reversed(flags) if flag in ("-a", "-A")), None)
        self._order = next((flag for flag in reversed(flags) if flag in ("-t", "-S")), None)
        self._output = bytearray()
        self._errors = b""
        self._exit_code = 0

    def of(self, paths: list[str]) -> Answer:
        named = self._sorted([file for path in paths or ["."] if (file := self._operand(path))])
        folders = [file for file in named if stat.S_ISDIR(file.mode) and "-d" not in self._flags]
        self._print(named, skip_folders=bool(folders))
        waiting = [(folder, True) for folder in reversed(folders)]
        while waiting:
            folder, is_operand = waiting.pop()
            self._call.check_alive()
            self._call.check_output(len(self._output))
            try:
                files = self._sorted(self._entries(folder))
            except OSError as error:
                self._fail("cannot open directory '{}'", folder.name.decode(errors="replace"), error, 1 + is_operand)
                continue
            if len(paths) > 1 or "-R" in self._flags:
                self._output += b"\n" * bool(self._output) + folder.name + b":\n"
            if "-l" in self._flags:
                used = sum(map(_space, files))
                self._output += b"total %s\n" % (_human(used) if "-h" in self._flags else b"%d" % (used // 1024))
            self._print(files)
            if "-R" in self._flags:
                start = folder.name.rstrip(b"/") + b"/"
                inner = (file for file in reversed(files) if stat.S_ISDIR(file.mode) and file.name not in (b".", b".."))
                waiting += [(file._replace(name=start + file.name), False) for file in inner]
        return self._exit_code, bytes(self._output), self._errors

    def _operand(self, path: str) -> _File | None:
        try:
            spot = self._call.view.locate(path, follow=False)
            if spot.node.is_link and not {"-l", "-d", "-F"}.intersection(self._flags):
                with suppress(FileNotFoundError):
                    target = self._call.view.locate(path)
                    spot = target if target.node.is_dir else spot
            return _file(spot.given, spot)
        except OSError as error:
            if isinstance(error, PermissionError):
                raise UncoveredError("ls is given a path that it may not use") from None
            self._fail("cannot access '{}'", path, error, 2)
            return None

    def _fail(self, wording: str, path: str, error: OSError, exit_code: int) -> None:
        self._errors += self._call.complaint(wording, path, error)
        self._exit_code = max(self._exit_code, exit_code)

    def _entries(self, folder: _File) -> list[_File]:
        spot, view = folder.spot, self._call.view
        assert spot is not None
        if not spot.node.mode & 0o100:
            raise OSError(errno.EACCES, "Permission denied")
        files = [_file(child.name, child) for child in view.children(spot) if self._hidden or child.name[:1] != b"."]
        if self._hidden == "-a":
            files.append(_file(b".", spot))
            try:
                files.append(_file(b"..", view.locate(spot.path + b"/..")))
            except PermissionError:
                if self._call.exact and (self._order or ("-l" in self._flags and spot.path != b"/workspace")):
                    raise UnforeseenError("it describes a directory outside the durable trees") from None
                files.append(_File(b"..", stat.S_IFDIR | 0o755, _BLOCK, spot.node.mtime_ns, None))
        return files

    def _sorted(self, files: list[_File]) -> list[_File]:
        files.sort(key=lambda file: file.name)
        if self._order:
            files.sort(key=lambda file: -file.mtime_ns if self._order == "-t" else -file.size)
        return files[::-1] if "-r" in self._flags else files

    def _print(self, files: list[_File], *, skip_folders: bool = False) -> None:
        """Directories that are listed later still count towards the widths of the columns."""
        starts = [b""] * len(files)
        if "-l" in self._flags and files:
            links = _aligned([b"%d" % self._links(file) for file in files])
            sizes = _aligned([_human(file.size) if "-h" in self._flags else b"%d" % file.size for file in files])
            starts = [
                b"%s %s agent agent %s %s " % (stat.filemode(file.mode).encode(), count, size, _date(file.mtime_ns))
                for file, count, size in zip(files, links, sizes, strict=True)
            ]
        for file, start in zip(files, starts, strict=True):
            if not (skip_folders and stat.S_ISDIR(file.mode)):
                self._output += start + file.name + self._ending(file) + b"\n"

    def _links(self, file: _File) -> int:
        if file.spot is None:
            return _ROOT_LINKS
        if not file.spot.node.is_dir:
            return file.spot.node.links
        try:
            return 2 + sum(child.node.is_dir for child in self._call.view.children(file.spot))
        except PermissionError:
            if self._call.exact:
                raise
            return 2

    def _ending(self, file: _File) -> bytes:
        if not (file.spot and "-l" in self._flags and stat.S_ISLNK(file.mode)):
            return _indicator(file.mode) if "-F" in self._flags else b""
        ending = b" -> " + self._call.view.readlink(file.spot)
        try:
            return (
                ending + _indicator(self._call.view.locate(file.spot.path).node.mode) if "-F" in self._flags else ending
            )
        except OSError as error:
            if self._call.exact and isinstance(error, PermissionError):
                raise
            return ending


def _file(name: bytes, spot: Spot) -> _File:
    node = spot.node
    return _File(name, node.mode, _BLOCK if node.is_dir else node.size, node.mtime_ns, spot)


def _indicator(mode: int) -> bytes:
    if stat.S_ISREG(mode):
        return b"*" if mode & 0o111 else b""
    return {stat.S_IFDIR: b"/", stat.S_IFLNK: b"@", stat.S_IFIFO: b"|", stat.S_IFSOCK: b"="}.get(stat.S_IFMT(mode), b"")


def _space(file: _File) -> int:
    if file.spot is None or (stat.S_ISLNK(file.mode) and file.size < _LINK_IN_INODE):
        return 0
    return -(-file.size // _BLOCK) * _BLOCK


def _aligned(cells: list[bytes]) -> list[bytes]:
    width = max(map(len, cells))
    return [cell.rjust(width) for cell in cells]


def _human(size: int) -> bytes:
    """Always rounded up, to one decimal below ten units."""
    if size < 1024:
        return b"%d" % size
    unit, letters = 1024, b"KMGTPE"
    while size > 1023 * unit:
        unit, letters = unit * 1024, letters[1:]
    tenths = -(-size * 10 // unit)
    return (b"%d.%d" % divmod(tenths, 10) if tenths < 100 else b"%d" % -(-size // unit)) + letters[:1]


def _date(mtime_ns: int) -> bytes:
    moment = time.gmtime(mtime_ns // 10**9)
    is_recent = 0 <= time.time_ns() - mtime_ns < _HALF_A_YEAR
    last = f"{moment.tm_hour:02}:{moment.tm_min:02}" if is_recent else f" {moment.tm_year}"
    return f"{_MONTHS[moment.tm_mon * 3 - 3 : moment.tm_mon * 3]} {moment.tm_mday:2} {last}".encode()
