"""A state machine that does everything twice, to `ws.fs` and to a real directory, and compares.

Subclass `FilesMachine` to add rules. `real` is the directory, `tree` the workspace path that it stands for, and
`describe_real` and `describe_workspace` give whole trees that can be compared or kept.
"""

import errno
import hashlib
import os
import shutil
import stat
import tempfile
from pathlib import Path

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

import workstead
from workstead._store import CHUNK_SIZE

SETTINGS = settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    stateful_step_count=40,
    suppress_health_check=list(HealthCheck),
)

names = st.sampled_from([*"ddffllab", "é \n*\\", "\udcff", "n" * 255, "n" * 256])
winding = st.lists(names | st.sampled_from([".", "..", ""]), max_size=3)
paths = st.one_of(
    names,
    st.builds("{}/{}".format, st.sampled_from("dla"), names),
    st.builds(lambda first, rest: "/".join([first, *rest]), names, winding),
)
targets = paths | st.sampled_from([".", "..", "../f", "../d"])
offsets = st.sampled_from([0, 1, 5, CHUNK_SIZE - 1, CHUNK_SIZE, CHUNK_SIZE + 1, 2 * CHUNK_SIZE])
contents = st.builds(lambda seed, size: (seed * size)[:size], st.binary(min_size=1, max_size=3), offsets)
actions = st.one_of(
    st.tuples(st.just("write"), contents),
    st.tuples(st.sampled_from(["seek", "truncate", "read"]), offsets),
)
# Permission bits do not bind ws.fs, so the owner keeps them all on the real side too.
modes = st.sampled_from([0o700, 0o755, 0o777, 0o1750])

_OLD = 10**18  # every time that the machine sets is before this, and every time that the clock sets is after


class FilesMachine(RuleBasedStateMachine):
    tree = "/workspace"

    def __init__(self):
        super().__init__()
        self._umask = os.umask(0o022)
        self.folder = Path(tempfile.mkdtemp()).resolve()
        self.real = self.folder / "real"
        self.real.mkdir()
        self.ws = self.open_workspace()

    def open_workspace(self):
        return workstead.open("acme/machine", home=self.folder / "home", backends=[])

    def teardown(self):
        self.ws.close()
        shutil.rmtree(self.folder)
        os.umask(self._umask)

    def both(self, ours, theirs, *paths, alike=()):
        """Call each with its own spelling of `paths`, unless one of them would leave the real directory.

        Where a call has two faults, kernels and file systems differ in which they report. `alike` lists such errors.
        """
        if all(map(self.stays_inside, paths)):
            expected = _outcome(theirs, [f"{self.real}/{path}" for path in paths])
            actual = _outcome(ours, [f"{self.tree}/{path}" for path in paths])
            if actual == "ENAMETOOLONG" and expected in ("ENOENT", "ENOTDIR", "EISDIR", "ELOOP", "EBUSY"):
                alike = (actual, expected)
            last = f"{self.real}/{paths[-1]}"
            if expected == "EISDIR" and os.path.islink(last) and not os.path.exists(last):
                alike = ("EISDIR", "ENOENT", "ENOTDIR", "ELOOP", "ENAMETOOLONG")  # a broken link that ends in a slash
            assert actual == expected or (actual in alike and expected in alike), (actual, expected)

    def stays_inside(self, path):
        """Follows every link, and supposes that whatever is missing will be made. No link is absolute."""
        waiting, here, followed = path.split("/")[::-1], [], 0
        while waiting and followed <= 41:
            name = waiting.pop()
            if name == "..":
                if not here:
                    return False
                here.pop()
            elif name not in ("", "."):
                if os.path.islink(link := self.real.joinpath(*here, name)):
                    waiting += os.readlink(link).split("/")[::-1]
                    followed += 1
                else:
                    here.append(name)
        return True

    def is_top(self, path):
        return os.path.realpath(f"{self.real}/{path}") == str(self.real)

    def lacks_parent(self, path):
        """ws.fs makes a written file's parents, which has no one system call to compare with."""
        if not self.stays_inside(path):
            return True
        path = f"{self.real}/{path}"
        for _ in range(41):
            parent = os.path.dirname(path.rstrip("/"))
            if _outcome(os.stat, [parent + "/"]) == "ENOENT":
                return True
            if not os.path.islink(path):
                break
            path = os.path.join(parent, os.readlink(path))
        return False

    @initialize()
    def furnish(self):
        self.mkdir("d", 0o755)
        self.write("f", b"first")
        self.write("d/f", b"second")
        self.symlink("d", "l")

    @rule(path=paths, data=contents)
    def write(self, path, data):
        def theirs(real):
            with open(real, "wb") as file:
                file.write(data)

        if not self.lacks_parent(path):
            self.both(lambda path: self.ws.fs.write_bytes(path, data), theirs, path)

    @rule(path=paths, data=contents)
    def append(self, path, data):
        self.stream(path, "ab", [("write", data)])

    @rule(path=paths, mode=st.sampled_from(["r+b", "r+b", "w+b", "a+b", "x+b"]), steps=st.lists(actions, max_size=5))
    def stream(self, path, mode, steps):
        def use(file):
            with file:
                # Flushed each time, since where a buffer leaves an appender's position depends on its size.
                return [(_brief(getattr(file, action)(argument)), file.flush()) for action, argument in steps]

        if mode == "r+b" or not self.lacks_parent(path):
            self.both(lambda path: use(self.ws.fs.open(path, mode)), lambda real: use(open(real, mode, 0)), path)  # noqa: SIM115

    @rule(path=paths)
    def read(self, path):
        self.both(lambda path: _brief(self.ws.fs.read_bytes(path)), lambda real: _brief(_read(real)), path)

    @rule(path=paths, mode=modes)
    def mkdir(self, path, mode):
        self.both(lambda path: self.ws.fs.mkdir(path, mode), lambda real: os.mkdir(real) or os.chmod(real, mode), path)

    @rule(path=paths, recursive=st.booleans())
    def remove(self, path, recursive):
        def theirs(real):
            if not stat.S_ISDIR(os.lstat(real.rstrip("/")).st_mode):
                os.unlink(real)
            elif os.path.basename(real.rstrip("/")) in (".", ".."):
                raise OSError(errno.EINVAL, "as rm refuses them")
            else:
                (shutil.rmtree if recursive else os.rmdir)(os.path.realpath(real))

        if not self.is_top(path) or os.path.islink(f"{self.real}/{path}"):
            self.both(lambda path: self.ws.fs.remove(path, recursive), theirs, path)

    @rule(source=paths, destination=paths)
    def rename(self, source, destination):
        alike = ("ENOTDIR", "ENOTEMPTY", "EINVAL") if "/" in (source[-1], destination[-1]) else ()
        self.both(self.ws.fs.rename, os.rename, source, destination, alike=alike)

    @rule(source=paths, destination=paths)
    def copy(self, source, destination):
        self.both(self.ws.fs.copy, _copy, source, destination)

    @rule(text=targets, path=paths)
    def symlink(self, text, path):
        self.both(lambda path: self.ws.fs.symlink(text, path), lambda real: os.symlink(text, real), path)

    @rule(existing=paths, path=paths)
    def link(self, existing, path):
        self.both(self.ws.fs.link, lambda old, new: os.link(old, new, follow_symlinks=False), existing, path)

    @rule(path=paths, mode=modes)
    def chmod(self, path, mode):
        self.both(lambda path: self.ws.fs.chmod(path, mode), lambda real: os.chmod(real, mode), path)

    @rule(path=paths, mtime=st.sampled_from([0, 1.5, 999_999_999]))
    def utime(self, path, mtime):
        self.both(lambda path: self.ws.fs.utime(path, mtime), lambda real: os.utime(real, (mtime, mtime)), path)

    @rule(path=paths, follow=st.booleans())
    def stat(self, path, follow):
        self.both(
            lambda path: _our_facts(self.ws.fs.stat(path, follow_symlinks=follow)),
            lambda real: _real_facts(os.stat(real, follow_symlinks=follow)),
            path,
        )

    @rule(path=paths)
    def listdir(self, path):
        self.both(self.ws.fs.listdir, lambda real: sorted(os.listdir(real)), path)

    @rule(path=paths)
    def readlink(self, path):
        self.both(self.ws.fs.readlink, os.readlink, path)

    @rule()
    def reopen(self):
        self.ws.close()
        self.ws = self.open_workspace()

    @invariant()
    def trees_agree(self):
        assert describe_workspace(self.ws.fs, self.tree) == describe_real(self.real)


def describe_real(top):
    found = {}
    for directory, directories, files in os.walk(top):
        for path in (f"{directory}/{name}" for name in directories + files):
            facts = _real_facts(os.lstat(path))
            content = {"file": _read, "symlink": os.readlink}.get(facts[0], lambda path: None)(path)
            found[os.path.relpath(path, top)] = (*facts, _brief(content))
    return found


def describe_workspace(fs, top):
    found = {}
    for directory, directories, files in fs.walk(top):
        for path in (f"{directory}/{name}" for name in directories + files):
            facts = _our_facts(fs.stat(path, follow_symlinks=False))
            content = {"file": fs.read_bytes, "symlink": fs.readlink}.get(facts[0], lambda path: None)(path)
            found[os.path.relpath(path, top)] = (*facts, _brief(content))
    return found


def _our_facts(status):
    return status.kind, status.mode, min(status.mtime_ns, _OLD), status.size, status.links


def _real_facts(status):
    kind = {stat.S_IFDIR: "directory", stat.S_IFREG: "file", stat.S_IFLNK: "symlink"}[stat.S_IFMT(status.st_mode)]
    size, links = (0, 1) if kind == "directory" else (status.st_size, status.st_nlink)
    return kind, stat.S_IMODE(status.st_mode), min(status.st_mtime_ns, _OLD), size, links


def _outcome(call, arguments):
    try:
        return [call(*arguments)]
    except OSError as error:
        return errno.errorcode[error.errno]


def _brief(value):
    return (len(value), hashlib.sha256(value).hexdigest()[:12]) if isinstance(value, bytes) else value


def _read(path):
    with open(path, "rb") as file:
        return file.read()


def _copy(source, destination):
    """`cp` for a file, and `cp -R` to a new name for a directory."""
    if stat.S_ISDIR(os.stat(source).st_mode):
        parent = os.path.dirname(destination.rstrip("/"))
        source = os.path.realpath(source)
        is_free = os.path.isdir(parent) and _outcome(os.lstat, [destination.rstrip("/")]) == "ENOENT"
        if is_free and Path(parent).resolve().is_relative_to(source):
            raise OSError(errno.EINVAL, "into itself")
        os.mkdir(destination)
        shutil.copytree(source, destination, symlinks=True, dirs_exist_ok=True)
        for directory, _, files in os.walk(destination):
            for path in (directory, *(f"{directory}/{name}" for name in files)):
                os.utime(path, follow_symlinks=False)
        return
    is_new = not os.path.exists(destination)
    if not is_new and os.path.samefile(source, destination):
        raise OSError(errno.EINVAL, "onto itself")
    with open(destination, "wb") as file:
        file.write(_read(source))
    if is_new:
        shutil.copymode(source, destination)
