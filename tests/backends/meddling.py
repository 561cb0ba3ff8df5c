"""Random changes to the container's directory, with the journal's account of them held to a full walk.

Run as a program, it does the same as an ordinary user, whom `chmod 0` binds.
"""

import ctypes
import mmap
import os
import random
import shutil
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import workstead
from workstead._fs.authority import Warden
from workstead._fs.mirror import journal
from workstead._fs.mirror.compare import compare
from workstead._fs.mirror.directory import Directory
from workstead._host import directory as host
from workstead._host import inotify

NAMES = ["a", "b", "c", "a/a", "a/b", "b/a", "b/b", "a/a/a", "a/a/b", "f", "g", "a/f", "b/f", "../home/agent/f"]
AT_FDCWD, RENAME_EXCHANGE = -100, 2
libc = ctypes.CDLL(None)


class Meddler:
    """Plays both the processes in a container and the mirror that collects after them."""

    def __init__(self, ws, seed=0):
        self.ws, self.ledger, self.chance = ws, ws._ledger, random.Random(seed)
        self.directory = Directory(self.ledger)
        self.directory.open()
        self.directory.catch_up(live=False)
        self.top = self.directory.root / "workspace"
        self.descriptors, self.mappings = [], []

    def collect(self):
        mapped = {ino for ino, _ in self.mappings}
        held = {os.fstat(fd).st_ino for fd in self.descriptors}
        step, warden = self.ledger.new_step("background"), Warden(self.ledger.authority)
        deltas, _ = self.directory.collect(step, warden, mapped, even_if_empty=False, held=held)
        return {os.fsdecode(delta.path).removeprefix("/workspace/"): delta.kind for delta in deltas if delta.kind}

    def missed(self):
        """What a full walk finds that the index lacks."""
        index, walk = self.directory._index, journal.Journal()
        walk._refused = True
        changed, gone, *_ = compare(self.directory.root, index, walk)
        return gone + [path for path, status in changed if not _agrees(index.get(path), status)]

    def end_processes(self):
        while self.descriptors:
            os.close(self.descriptors.pop())
        while self.mappings:
            libc.munmap(ctypes.c_void_p(self.mappings.pop()[1]), ctypes.c_size_t(1))

    def close(self):
        self.end_processes()
        self.directory.close()

    def overflow(self):
        """More events than the kernel's queue holds, while nothing reads it."""
        instance = self.directory._journal._inotify
        instance.stop_draining()
        for _ in range(inotify.limit("max_queued_events") // 2 + 1):
            os.utime(self.top)
            os.utime(self.top.parent / "home/agent")

    def meddle(self, most, actions=None):
        for _ in range(self.chance.randint(1, most)):
            action = self.chance.choice(actions or ACTIONS)
            with suppress(OSError):
                action(self, *(self.top / self.chance.choice(NAMES) for _ in range(2)))

    def edit(self):
        fs, path, other = self.ws.fs, self.chance.choice(NAMES), self.chance.choice(NAMES)
        calls = [
            lambda: fs.write_bytes(path, self.noise()),
            lambda: fs.remove(path, recursive=True),
            lambda: fs.rename(path, other),
            lambda: fs.link(path, other),
            lambda: fs.chmod(path, 0o711),
        ]
        with suppress(OSError):
            self.chance.choice(calls)()

    def noise(self):
        return self.chance.randbytes(4)

    def open(self, path, flags=0):
        return os.open(path, os.O_RDWR | os.O_NOFOLLOW | os.O_NONBLOCK | flags, 0o644)

    def write(self, path, _=None):
        with open(self.open(path, os.O_CREAT), "wb") as file:
            file.write(self.noise())

    def rewrite_in_secret(self, path, _=None):
        before = path.lstat()
        self.write(path)
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))

    def make_tree(self, path, _):
        (path / "a").mkdir(parents=True, exist_ok=True)
        self.write(path / "a/a")
        self.write(path / "f")

    def remove(self, path, _):
        shutil.rmtree(path) if path.is_dir() else path.unlink()

    def replace_tree(self, path, other):
        self.remove(path, other)
        self.make_tree(path, other)

    def rename(self, path, other):
        path.rename(other)

    def away_and_back(self, path, _):
        path.rename(away := self.top / "away")
        try:
            self.write(away / "f" if away.is_dir() else away)
        finally:
            away.rename(path)

    def exchange(self, path, other):
        libc.renameat2(AT_FDCWD, bytes(path), AT_FDCWD, bytes(other), RENAME_EXCHANGE)

    def link(self, path, other):
        os.link(path, other, follow_symlinks=False)

    def write_through_a_passing_link(self, path, _=None):
        self.link(path, passing := self.top / "passing")
        try:
            self.write(passing)
        finally:
            passing.unlink()

    def keep_a_removed_link_open(self, path, _=None):
        self.link(path, passing := self.top / "passing")
        try:
            self.descriptors.append(self.open(passing))
        finally:
            passing.unlink()

    def name_a_nameless_file(self, path, _=None):
        self.descriptors.append(fd := os.open(self.top, os.O_RDWR | os.O_TMPFILE, 0o644))
        os.write(fd, self.noise())
        os.link(f"/proc/self/fd/{fd}", path, src_dir_fd=fd, follow_symlinks=True)

    def write_through_proc(self, *_):
        for fd in self.descriptors:
            Path(f"/proc/self/fd/{fd}").write_bytes(self.noise())

    def map_for_a_moment(self, *_):
        for fd in self.descriptors:
            if os.fstat(fd).st_size:
                with mmap.mmap(fd, 1) as memory:
                    memory[0] = (memory[0] + 1) % 256

    def map_and_close(self, path, _=None):
        """Python's own `mmap` would keep a descriptor."""
        with open(self.open(path), "rb") as file:
            libc.mmap.restype = ctypes.c_void_p
            arguments = (ctypes.c_size_t(1), mmap.PROT_READ | mmap.PROT_WRITE, mmap.MAP_SHARED, file.fileno())
            self.mappings.append((os.fstat(file.fileno()).st_ino, libc.mmap(None, *arguments, ctypes.c_long(0))))

    def write_to_memory(self, *_):
        with open("/proc/self/mem", "r+b", buffering=0) as memory:  # an error here, and not SIGBUS, if it was emptied
            for _, address in self.mappings:
                os.pwrite(memory.fileno(), self.noise()[:1], address)

    def let_go(self, *_):
        self.end_processes()

    def make_sparse(self, path, _):
        os.truncate(path, self.chance.randrange(1, 300_000))

    def allocate(self, path, _):
        with open(self.open(path), "rb") as file:
            os.posix_fallocate(file.fileno(), 0, self.chance.randrange(1, 20_000))

    def change_mode(self, path, _):
        path.chmod(self.chance.choice([0, 0o500, 0o700, 0o755, 0o755]))

    def set_times(self, path, _):
        os.utime(path, (1, self.chance.randrange(1 << 30)), follow_symlinks=False)

    def symlink(self, path, _):
        path.symlink_to("nowhere/at/all")


ACTIONS = [
    getattr(Meddler, name)
    for name in [
        "write",
        "write",
        "rewrite_in_secret",
        "make_tree",
        "make_tree",
        "remove",
        "replace_tree",
        "rename",
        "rename",
        "away_and_back",
        "exchange",
        "link",
        "write_through_a_passing_link",
        "keep_a_removed_link_open",
        "name_a_nameless_file",
        "write_through_proc",
        "map_for_a_moment",
        "map_and_close",
        "write_to_memory",
        "let_go",
        "make_sparse",
        "allocate",
        "change_mode",
        "set_times",
        "symlink",
    ]
]


def _agrees(record, status):
    """Not by ctime, which the walk itself moves when it lends itself a permission."""
    if record is None or (record.node.mode, record.node.mtime_ns) != (status.st_mode, status.st_mtime_ns):
        return False
    return record.node.is_dir or (record.node.size, record.node.links) == (status.st_size, status.st_nlink)


def on_disk(root):
    found = {}
    for top in (b"/workspace", b"/home/agent"):
        for path, status in host.walk(root, top):
            folder, _, name = path.rpartition(b"/")
            content = b""
            with host.entered(root, folder) as fd:
                if status.st_mode >> 12 == 0o10:
                    with open(host.open_file(fd, name), "rb") as file:
                        content = file.read()
                elif status.st_mode >> 12 == 0o12:
                    content = os.readlink(name, dir_fd=fd)
            found[path] = (status.st_mode, content)
    return found


def in_database(store):
    tree, chunks = store.tree(), store.chunks()
    return {
        path: (node.mode, b"".join(chunks.read(node)) if node.is_file else node.content)
        for top in (b"/workspace", b"/home/agent")
        for path, node in tree.descendants(top, tree.find(top))
    }


def play(ws, seed, rounds):
    meddler = Meddler(ws, seed)
    directory, chance, store = meddler.directory, meddler.chance, meddler.ledger.store
    try:
        for number in range(rounds):
            where = f"seed {seed}, round {number}"
            if number % 40 == 39:
                meddler.overflow()
            meddler.meddle(6)
            meddler.collect()
            assert directory._journal.is_watching
            assert meddler.missed() == [], where
            assert on_disk(directory.root) == in_database(store), where
            if chance.random() < 0.3:
                meddler.end_processes()
                meddler.collect()
                if is_asleep := chance.random() < 0.5:
                    directory.close()
                    meddler.meddle(4)
                    meddler.end_processes()
                meddler.edit()
                directory.open() if is_asleep else directory.catch_up(live=chance.random() < 0.5)
                assert on_disk(directory.root) == in_database(store), where
    finally:
        meddler.close()


def play_reopening(ws, seed, rounds):
    """Each round has a new owner, who knows only what the last one left on disk."""
    store = ws._ledger.store
    for number in range(rounds):
        where = f"seed {seed}, round {number}"
        meddler = Meddler(ws, f"{seed} {number}")
        try:
            assert on_disk(meddler.directory.root) == in_database(store), where
            for _ in range(meddler.chance.randint(1, 3)):
                meddler.meddle(3)
                meddler.collect()
                assert on_disk(meddler.directory.root) == in_database(store), where
            meddler.end_processes()
            meddler.collect()
            assert meddler.missed() == [], where
            if meddler.chance.random() < 0.2:
                meddler.meddle(2)
        finally:
            meddler.close()
            meddler.directory._journal.close()
        if meddler.chance.random() < 0.2:
            meddler.meddle(2, [Meddler.remove, Meddler.rename, Meddler.exchange, Meddler.link, Meddler.symlink])
        if meddler.chance.random() < 0.3:
            meddler.edit()


if __name__ == "__main__":
    journal.FEWEST_ENTRIES = 0
    with tempfile.TemporaryDirectory() as home, workstead.open("first", home=home) as first:
        play(first, 0, 5)  # root imports everything, since the other user may not be able to read it
    if os.geteuid() == 0:
        os.setuid(65534)
        libc.prctl(4, 1)  # PR_SET_DUMPABLE, which setuid has taken away, and /proc/self with it
        host._NEEDS_PERMISSION = True
    home = Path(tempfile.mkdtemp())
    try:
        for seed in sys.argv[1:]:
            with workstead.open(f"seed{seed}", home=home) as workspace:
                play(workspace, int(seed), 120)
                play_reopening(workspace, int(seed), 30)
    finally:
        host.remove_tree(home)
