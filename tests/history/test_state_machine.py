"""The files' state machine, with history added. The model of each point is a copy of the real directory."""

import itertools
import os
import shutil
import subprocess
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import invariant, precondition, rule, run_state_machine_as_test

import workstead
from fs.machine import SETTINGS, FilesMachine, describe_real, describe_workspace, names
from workstead._store.freeze import MOST_LAYERS

picks = st.integers(0, 50)
edits = st.lists(
    st.tuples(st.sampled_from(["write", "link", "link", "rename", "remove", "mkdir", "utime"]), picks, picks, names),
    min_size=1,
    max_size=4,
)


class Made(NamedTuple):
    id: str
    before: Path
    after: Path
    undid: str | None


class HistoryMachine(FilesMachine):
    def __init__(self):
        self.name = "acme/machine"
        super().__init__()
        self.home = workstead.Home(self.folder / "home")
        self.numbers = itertools.count()
        self.now = self.copy_of(self.real)
        self.steps, self.snapshots = [], {}
        self.templates, self.left_behind = {}, {}

    def open_workspace(self, **options):
        return workstead.open(self.name, home=self.folder / "home", backends=[], **options)

    def copy_of(self, source, copy=None):
        copy = copy or self.folder / f"copy-{next(self.numbers)}"
        subprocess.run(["cp", "-a", source, copy], check=True)
        return copy

    def become(self, copy):
        shutil.rmtree(self.real)
        self.copy_of(copy, self.real)

    def both(self, *arguments, **options):
        super().both(*arguments, **options)
        self.note_step()

    def note_step(self, undid=None):
        for step in self.ws.history.steps(1):
            if not self.steps or step.id != self.steps[-1].id:
                self.steps.append(Made(step.id, self.now, self.copy_of(self.real), undid))
                self.now = self.steps[-1].after
                listed = {os.path.relpath(change.path, self.tree) for change in step.changes}
                assert listed >= changed_by(self.steps[-1])

    def move_to(self, name, **options):
        self.left_behind[self.name] = self.now
        self.ws.close()
        self.name = name
        self.ws = self.open_workspace(**options)

    def points(self):
        return {step.id: step.after for step in self.steps} | self.snapshots

    @rule(edits=edits)
    def edit_what_exists(self, edits):
        for action, first, second, name in edits:
            tree = describe_real(self.real)
            path = pick(sorted(tree) or ["f"], first)
            new = pick([".", *sorted(path for path in tree if tree[path][0] == "directory")], second) + f"/{name}"
            arguments = {"write": (path, b"%d" % second), "remove": (path, True), "mkdir": (new, 0o755)}
            getattr(self, action)(*(arguments | {"utime": (path, 1.5)}).get(action, (path, new)))

    @rule()
    def snapshot(self):
        self.snapshots[self.ws.history.snapshot()] = self.now

    @precondition(lambda self: self.snapshots)
    @rule(number=picks)
    def delete_snapshot(self, number):
        self.ws.history.delete_snapshot(id := pick(self.snapshots, number))
        del self.snapshots[id]

    @precondition(lambda self: self.points())
    @rule(number=picks)
    def restore(self, number):
        self.ws.history.restore(point := pick(self.points(), number))
        self.become(self.points()[point])
        self.note_step()
        assert self.ws.history.diff(point) == ""

    @precondition(lambda self: self.steps)
    @rule(number=picks)
    def undo_by_id(self, number):
        self.undo(step := pick(self.steps[::-1], number), step.id)

    @rule()
    def undo_by_default(self):
        listed, undone = {step.id: step for step in self.ws.history.steps()}, set()
        for step in reversed(self.steps):
            if step.id not in undone and step.undid:
                undone.add(step.undid)
            elif step.id not in undone and listed[step.id].changes:
                self.undo(step, None)
                return
        with pytest.raises(workstead.NotFoundError):
            self.ws.history.undo()

    def undo(self, step, argument):
        before, after, current = map(shapes_of, (step.before, step.after, self.real))
        changed = changed_by(step)
        expected = {path: shape for path, shape in current.items() if path not in changed}
        expected |= {path: before[path] for path in changed & before.keys()}
        overwritten = {path for path in changed if current.get(path) != after.get(path)}
        directories = {"", *(path for path, shape in expected.items() if shape[0] == "directory")}
        orphans = {path for path in expected if os.path.dirname(path) not in directories}
        if overwritten or orphans:
            with pytest.raises(workstead.ConflictError) as refusal:
                self.ws.history.undo(argument)
            assert {f"{self.tree}/{path}" for path in overwritten} <= set(refusal.value.paths) != set()
            assert self.ws.history.steps(1)[0].id == self.steps[-1].id
            return
        assert self.ws.history.undo(argument).target == step.id
        if step is self.steps[-1]:
            self.become(step.before)
        else:
            # A name that was linked to a file later may follow it, as it would follow any write.
            linked = {path: group for group in real_links(self.real) for path in group}
            self.become(self.rebuilt())
            actual = shapes_of(self.real)
            assert actual.keys() == expected.keys()
            for path, shape in actual.items():
                followed = [expected.get(other) for other in changed & linked.get(path, set()) if path not in changed]
                assert shape in [expected[path], *followed]
        self.note_step(undid=step.id)

    def rebuilt(self):
        """The workspace as a real directory, for where the model does not say which times and links to expect."""
        top, fs = self.folder / f"copy-{next(self.numbers)}", self.ws.fs
        top.mkdir()
        tree = describe_workspace(fs, self.tree)
        first_names = {path: min(group) for group in stored_links(self.ws) for path in group}
        for path, (kind, *_) in sorted(tree.items()):
            if first_names.get(path, path) != path:
                os.link(top / first_names[path], top / path, follow_symlinks=False)
            elif kind == "symlink":
                os.symlink(fs.readlink(path), top / path)
            else:
                (top / path).mkdir() if kind == "directory" else (top / path).write_bytes(fs.read_bytes(path))
        for path in [".", *tree]:
            if not (status := fs.stat(path, follow_symlinks=False)).is_symlink:
                os.chmod(top / path, status.mode)
            os.utime(top / path, ns=(status.mtime_ns,) * 2, follow_symlinks=False)
        return top

    @rule(carry_on=st.booleans())
    def fork(self, carry_on):
        self.ws.fork(name := f"acme/fork-{next(self.numbers)}").close()
        if carry_on:
            self.move_to(name)
            self.steps, self.snapshots = [], {}
        else:
            self.left_behind[name] = self.now
        assert len(self.ws._ledger.store.layer_digests) <= MOST_LAYERS

    @rule(chain=st.lists(st.tuples(edits, st.booleans()), min_size=MOST_LAYERS, max_size=MOST_LAYERS + 2))
    def fork_until_layers_fold(self, chain):
        for some_edits, carry_on in chain:
            self.edit_what_exists(some_edits)
            self.fork(carry_on)

    @rule(name=st.sampled_from("xy"))
    def save_template(self, name):
        self.ws.save_template(name)
        self.templates[name] = self.now

    @precondition(lambda self: self.templates)
    @rule(number=picks)
    def start_from_template(self, number):
        self.move_to(f"acme/started-{next(self.numbers)}", template=(name := pick(self.templates, number)))
        self.steps, self.snapshots, self.now = [], {}, self.templates[name]
        self.become(self.now)

    @precondition(lambda self: self.templates)
    @rule(number=picks)
    def delete_template(self, number):
        self.home.delete_template(f"acme/{(name := pick(self.templates, number))}")
        del self.templates[name]

    @precondition(lambda self: self.left_behind)
    @rule(keep=st.integers(0, 2))
    def delete_origins(self, keep):
        for name in [*self.left_behind][::-1][keep:]:
            self.home.delete(name)
            del self.left_behind[name]

    @rule()
    def carry_on_in_an_archive(self):
        self.home.archive(self.name, self.folder / "archive")
        self.home.unarchive(name := f"acme/unarchived-{next(self.numbers)}", self.folder / "archive")
        self.move_to(name)
        self.check_everything()

    @rule(keep=st.integers(1, 6))
    def gc(self, keep):
        self.ws.close()
        assert self.home.gc(keep_steps=keep, keep_seconds=0).skipped == {}
        self.ws = self.open_workspace()
        forgotten, self.steps = self.steps[:-keep], self.steps[-keep:]
        for step in forgotten:
            with pytest.raises(workstead.NotFoundError):
                self.ws.history.at(step.id)
        self.check_everything()

    @rule()
    def check_everything(self):
        assert [step.id for step in self.ws.history.steps()] == [step.id for step in self.steps]
        for point, copy in self.points().items():
            assert describe_workspace(self.ws.history.at(point), self.tree) == describe_real(copy)
        for name, copy in self.left_behind.items():
            with workstead.open(name, home=self.home.path, create=False) as other:
                assert describe_workspace(other.fs, self.tree) == describe_real(copy)
                assert stored_links(other) == real_links(copy)
            assert self.home.fsck(name) == []

    @invariant()
    def links_agree_and_the_format_holds(self):
        assert stored_links(self.ws) == real_links(self.real)
        assert self.home.fsck(self.name) == []


def pick(items, number):
    return [*items][number % len(items)]


def shapes_of(top):
    """What undo compares: kind, mode and content."""
    return {path: (facts[0], facts[1], facts[-1]) for path, facts in describe_real(top).items()}


def changed_by(step):
    before, after = shapes_of(step.before), shapes_of(step.after)
    return {path for path in before.keys() | after.keys() if before.get(path) != after.get(path)}


def real_links(top):
    return _groups((os.lstat(top / path).st_ino, path) for path in describe_real(top))


def stored_links(ws):
    tree = ws._ledger.store.tree()
    return _groups((node.ino, os.fsdecode(path[1:])) for path, node in tree.descendants(b"", tree.find(b"/workspace")))


def _groups(inodes_and_paths):
    groups = defaultdict(set)
    for ino, path in inodes_and_paths:
        groups[ino].add(path)
    return {frozenset(group) for group in groups.values() if len(group) > 1}


def test_every_kept_point_is_the_directory_as_it_was():
    run_state_machine_as_test(HistoryMachine, settings=settings(SETTINGS, max_examples=10, stateful_step_count=30))
