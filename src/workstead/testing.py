"""The conformance suite that every backend passes. It needs pytest.

    class TestMine(workstead.testing.BackendSuite):
        def make_backend(self, **options):
            return Mine(**options)

The programs are bash. For another language, override the methods that return source.
"""

import signal
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from shlex import quote
from typing import Any

import pytest

import workstead
from workstead import Change, Result, Run, Workspace
from workstead.backends import Backend

__all__ = ["BackendSuite"]

_EVERY_BYTE = bytes(range(256)) * 1500  # more than a pipe holds, and more than one chunk


class BackendSuite:
    def make_backend(self, **options: Any) -> Backend:
        """The backend under test, built with the given `id` and `read_only`."""
        raise NotImplementedError

    def printing(self, text: str, *, to_stderr: bool = False) -> str:
        """Source that prints exactly `text`."""
        return f"printf %s {quote(text)}" + (" >&2" if to_stderr else "")

    def printing_file(self, path: str) -> str:
        """Source that prints a file's bytes, or fails."""
        return f"cat {quote(path)}"

    def printing_input(self) -> str:
        return "cat"

    def printing_variable(self, name: str) -> str:
        """Source that prints a variable of the environment, or nothing if it is not set."""
        return f'printf %s "${name}"'

    def writing(self, path: str, text: str) -> str:
        """Source that replaces a file's content, or fails."""
        return f"printf %s {quote(text)} > {quote(path)}"

    def copying(self, source: str, destination: str) -> str:
        return f"cat {quote(source)} > {quote(destination)}"

    def removing(self, path: str) -> str:
        return f"rm {quote(path)}"

    def exiting(self, code: int) -> str:
        return f"exit {code}"

    def spinning(self) -> str:
        """Source that computes for ever."""
        return "while :; do :; done"

    def in_turn(self, *sources: str) -> str:
        return "\n".join(sources)

    @pytest.fixture
    def ws(self, tmp_path: Path) -> Iterator[Workspace]:
        backends = [self.make_backend(id="tested"), self.make_backend(id="reader", read_only=True)]
        with workstead.open("suite", home=tmp_path / "home", backends=backends) as workspace:
            yield workspace

    def _run(self, ws: Workspace, source: str, **options: Any) -> Result:
        return ws.run(source, **{"backend": "tested", "timeout": 60, **options})

    def _start_spinning(self, ws: Workspace, *first: str) -> Run:
        run = ws.runtime.exec(self.in_turn(*first, self.printing("started"), self.spinning()), backend="tested")
        assert next(iter(run)) == ("stdout", b"started")
        return run

    def test_it_describes_itself(self) -> None:
        backend = self.make_backend(id="other", read_only=True)
        assert isinstance(backend, Backend)
        assert (backend.id, backend.read_only) == ("other", True)
        assert backend.description.strip()

    def test_the_two_streams_stay_apart(self, ws: Workspace) -> None:
        result = self._run(ws, self.in_turn(self.printing("naïve 世界"), self.printing("problem", to_stderr=True)))
        assert (result.stdout, result.stderr, result.truncated) == ("naïve 世界", "problem", False)
        assert (result.backend, result.status, result.exit_code, result.changes) == ("tested", "completed", 0, [])

    @pytest.mark.parametrize("code", [1, 7, 124, 137, 255])
    def test_any_exit_code_is_a_completed_run(self, ws: Workspace, code: int) -> None:
        result = self._run(ws, self.exiting(code))
        assert (result.status, result.exit_code) == ("completed", code)

    def test_bytes_pass_unharmed(self, ws: Workspace) -> None:
        ws.fs.write_bytes("in", _EVERY_BYTE)
        assert self._run(ws, self.printing_file("in")).stdout_bytes == _EVERY_BYTE
        assert self._run(ws, self.printing_input(), stdin=_EVERY_BYTE).stdout_bytes == _EVERY_BYTE
        self._run(ws, self.copying("in", "out"))
        assert ws.fs.read_bytes("out") == _EVERY_BYTE

    def test_input_is_empty_unless_given(self, ws: Workspace) -> None:
        result = self._run(ws, self.printing_input())
        assert (result.status, result.stdout) == ("completed", "")

    def test_input_can_be_written_while_it_runs(self, ws: Workspace) -> None:
        run = ws.runtime.exec(self.printing_input(), backend="tested", stdin=workstead.PIPE, timeout=60)
        run.write("one ")
        run.write(b"two")
        run.close_stdin()
        assert run.result().stdout == "one two"

    def test_unread_input_does_not_hold_it(self, ws: Workspace) -> None:
        assert self._run(ws, self.printing("done"), stdin=workstead.PIPE).status == "completed"
        assert self._run(ws, self.printing("done"), stdin=_EVERY_BYTE).status == "completed"

    def test_it_sees_each_edit(self, ws: Workspace) -> None:
        for text in ("one", "two", "six"):
            ws.fs.write_text("a folder/née.txt", text)
            assert self._run(ws, self.printing_file("a folder/née.txt")).stdout == text
        ws.fs.remove("a folder", recursive=True)
        assert self._run(ws, self.printing_file("a folder/née.txt")).exit_code != 0

    def test_its_changes_are_listed_and_durable(self, ws: Workspace, tmp_path: Path) -> None:
        for name in ("edited", "gone", "same"):
            ws.fs.write_text(name, "old")
        steps = (self.writing("edited", "new"), self.removing("gone"), self.writing("/home/agent/added", "new"))
        result = self._run(ws, self.in_turn(*steps, self.exiting(3)))
        assert result.changes == [
            Change("/home/agent/added", "added"),
            Change("/workspace/edited", "modified"),
            Change("/workspace/gone", "removed"),
        ]
        with workstead.open("suite", home=tmp_path / "home") as again:
            assert (again.fs.listdir(), again.fs.read_text("edited")) == (["edited", "same"], "new")
            assert again.runtime.get(result.id).result().changes == result.changes

    def test_it_reads_its_own_writes(self, ws: Workspace) -> None:
        assert self._run(ws, self.in_turn(self.writing("f", "mine"), self.printing_file("f"))).stdout == "mine"

    def test_scratch_files_last_but_are_no_change(self, ws: Workspace) -> None:
        assert self._run(ws, self.writing("/tmp/note", "from the run")).changes == []
        assert ws.fs.read_text("/tmp/note") == "from the run"
        ws.fs.write_text("/tmp/note", "from outside")
        assert self._run(ws, self.printing_file("/tmp/note")).stdout == "from outside"

    def test_relative_paths_start_at_cwd(self, ws: Workspace) -> None:
        ws.fs.write_text("f", "top")
        ws.fs.write_text("sub/f", "below")
        assert self._run(ws, self.printing_file("f"), cwd="sub").stdout == "below"
        assert self._run(ws, self.printing_file("f")).stdout == "top"

    def test_the_environment_is_only_what_was_given(self, ws: Workspace, monkeypatch: pytest.MonkeyPatch) -> None:
        monkeypatch.setenv("HOST_ONLY", "secret")
        assert self._run(ws, self.printing_variable("HOST_ONLY")).stdout == ""
        assert self._run(ws, self.printing_variable("GIVEN"), env={"GIVEN": "a 'b' $c"}).stdout == "a 'b' $c"
        assert self._run(ws, self.printing_variable("GIVEN")).stdout == ""
        assert self._run(ws, self.printing_variable("HOME")).stdout == "/home/agent"

    def test_host_files_are_out_of_reach(self, ws: Workspace, tmp_path: Path) -> None:
        (tmp_path / "private").write_text("host only")
        ws.fs.symlink(tmp_path / "private", "link")
        for path in (str(tmp_path / "private"), "link", f"../../../../..{tmp_path}/private"):
            assert "host only" not in self._run(ws, self.printing_file(path)).stdout
            self._run(ws, self.writing(path, "overwritten"))
        assert (tmp_path / "private").read_text() == "host only"

    @pytest.mark.parametrize("path", ["/usr/planted", "/etc/planted", "/planted"])
    def test_a_write_that_would_be_lost_fails(self, ws: Workspace, path: str) -> None:
        assert self._run(ws, self.writing(path, "x")).exit_code != 0

    def test_permission_bits_bind(self, ws: Workspace) -> None:
        ws.fs.write_text("f", "fixed")
        ws.fs.chmod("f", 0o444)
        assert self._run(ws, self.writing("f", "changed")).exit_code != 0
        assert ws.fs.read_text("f") == "fixed"

    def test_a_read_only_one_reads_and_cannot_write(self, ws: Workspace) -> None:
        ws.fs.write_text("f", "fixed")
        assert self._run(ws, self.printing_file("f"), backend="reader").stdout == "fixed"
        for source in (self.writing("f", "x"), self.writing("/home/agent/new", "x"), self.removing("f")):
            result = self._run(ws, source, backend="reader")
            assert result.exit_code != 0 and result.changes == []
        assert ws.fs.read_text("f") == "fixed"

    def test_a_timeout_keeps_the_output_and_the_writes(self, ws: Workspace) -> None:
        self._run(ws, self.printing("warm"))
        result = self._run(
            ws, self.in_turn(self.writing("f", "x"), self.printing("so far"), self.spinning()), timeout=2
        )
        assert (result.status, result.exit_code, result.stdout) == ("timed_out", 124, "so far")
        assert self._run(ws, self.printing_file("f")).stdout == "x"

    @pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
    def test_output_is_live_and_kill_cancels(self, ws: Workspace, number: int) -> None:
        run = self._start_spinning(ws)
        assert not run.done and ws.runtime.get(run.id) is run
        run.kill(number)
        assert (run.result(30).status, run.result().exit_code) == ("cancelled", 130)
        assert self._run(ws, self.printing("next")).stdout == "next"

    def test_a_kill_at_any_moment_is_obeyed(self, ws: Workspace) -> None:
        for delay in (0, 0.001, 0.01):
            run = ws.runtime.exec(self.spinning(), backend="tested")
            time.sleep(delay)
            run.kill()
            assert run.result(30).status == "cancelled"

    def test_closing_cancels(self, ws: Workspace) -> None:
        run = self._start_spinning(ws)
        ws.close()
        assert run.result(0).status == "cancelled"
        with pytest.raises(workstead.ClosedError):
            self._run(ws, self.printing("late"))

    def test_one_run_does_not_hold_up_another(self, ws: Workspace) -> None:
        slow = self._start_spinning(ws)
        with ThreadPoolExecutor(4) as pool:
            results = list(pool.map(lambda n: self._run(ws, self.writing(f"f{n}", str(n))), range(8)))
        assert not slow.done
        assert [result.exit_code for result in results] == [0] * 8
        assert [ws.fs.read_text(f"f{n}") for n in range(8)] == [str(n) for n in range(8)]

    def test_an_edit_made_during_a_run_survives_it(self, ws: Workspace) -> None:
        ws.fs.write_text("theirs", "old")
        run = self._start_spinning(ws, self.writing("mine", "run"))
        ws.fs.write_text("theirs", "new")
        run.kill()
        assert run.result(30).changes == [Change("/workspace/mine", "added")]
        assert self._run(ws, self.in_turn(self.printing_file("mine"), self.printing_file("theirs"))).stdout == "runnew"

    def test_the_later_of_two_writes_wins_and_says_so(self, ws: Workspace) -> None:
        run = self._start_spinning(ws, self.writing("contested", "run"))
        ws.fs.write_text("contested", "outside")
        run.kill()
        assert any("/workspace/contested" in notice for notice in run.result(30).notices)
        assert ws.fs.read_text("contested") == self._run(ws, self.printing_file("contested")).stdout == "run"
