"""Run a proved script speculatively: one command at a time, with its pipes and its output held in memory."""

import posixpath
import time
from collections.abc import Mapping, Sequence

from workstead._fs.volume import Spot
from workstead._runtime.job import Job, UnforeseenError
from workstead._runtime.router.form import Call, UnprovedError
from workstead._runtime.router.options import spell
from workstead._runtime.router.parser import Wildcard, parse
from workstead._runtime.router.proof import NOWHERE, Proof, Step, check_pipeline, is_heard, prove_call
from workstead._runtime.router.table import PROGRAMS
from workstead.backends._shell import items
from workstead.backends._shell.conversation import Conversation
from workstead.backends._shell.engine import run_in_engine
from workstead.backends._shell.file_calls import LARGEST_FILE, content, locate_plainly, open_output
from workstead.backends._shell.programs import run_program
from workstead.backends._shell.programs.call import Answer, ProgramCall
from workstead.backends._shell.wildcards import expand

Environment = Mapping[str, str]

_ONE_WRITE = 4096  # what a program buffers before it first writes to a pipe


def run_held(job: Job, conversation: Conversation, proof: Proof) -> Answer:
    try:
        return _Shell(job, conversation, job.cwd, job.env).run(proof)
    except UnprovedError as why:  # of words that only running it could tell
        raise UnforeseenError(str(why)) from None
    except OSError as error:
        raise UnforeseenError(f"it met an unusual file error ({error.strerror})") from None


def _broken_pipe_would_show(call: Call, stdout: bytes, stderr: bytes) -> bool:
    """A killed program says no more, while xargs and find report the death of one that they ran."""
    reports = len(call.programs) > 1 and not {"find", "xargs"}.isdisjoint(call.programs[:-1])
    runs_many = call.values("-exec") == [";"] or not call.flags.isdisjoint(("-n", "-I"))
    return bool(stdout and reports and runs_many) or (len(stdout) > _ONE_WRITE and (reports or bool(stderr)))


class _Output:
    """What several commands have said, one after the other."""

    def __init__(self) -> None:
        self.stdout, self.stderr = bytearray(), bytearray()

    def add(self, stdout: bytes, stderr: bytes) -> None:
        self.stdout += stdout
        self.stderr += stderr
        if len(self.stdout) + len(self.stderr) > LARGEST_FILE:
            raise UnforeseenError("its output is too large for the isolate")

    def answer(self, exit_code: int) -> Answer:
        return exit_code, bytes(self.stdout), bytes(self.stderr)


class _Shell:
    def __init__(self, job: Job, conversation: Conversation, cwd: str, env: Environment) -> None:
        self._job = job
        self._conversation = conversation
        self._cwd = cwd
        self._view = job._view.starting_at(cwd)
        self._env = env
        self._exit_code = 0

    def run(self, proof: Proof) -> Answer:
        output = _Output()
        for joint, steps in proof.pipelines:
            if joint != ";" and (joint == "&&") != (self._exit_code == 0):
                continue
            calls = [self._expanded(step) for step in steps]
            if any(call is not step.call for step, call in zip(steps, calls, strict=True)):
                check_pipeline(steps, calls)
            if len(calls) > 1 and any(call.program in ("cd", "exit") for call in calls):
                raise UnforeseenError("it uses cd or exit in a pipeline")
            pipe = b""
            for index, (step, call) in enumerate(zip(steps, calls, strict=True)):
                self._exit_code, pipe, errors = self._redirected(step, call, pipe)
                if _broken_pipe_would_show(call, pipe, errors) and not is_heard(steps, calls, index):
                    raise UnforeseenError("its error messages depend on when a pipe is closed")
                output.add(b"", errors)
            output.add(pipe, b"")
            if calls[0].program == "exit":
                break
        return output.answer(self._exit_code)

    def _expanded(self, step: Step) -> Call:
        if not any(isinstance(word, Wildcard) for word in step.words):
            return step.call
        words = expand(self._view, step.words, self._conversation.check_alive)
        return self._proved(words, step.call)

    def _proved(self, words: Sequence[str], foreseen: Call) -> Call:
        call = prove_call(words)
        if not set(call.programs) <= set(foreseen.programs):  # the container may have another program of that name
            raise UnforeseenError("its data decides which program it runs")
        return call

    def _redirected(self, step: Step, call: Call, stdin: bytes) -> Answer:
        if step.document is not None:
            stdin = step.document.encode()
        elif step.source is not None:
            stdin = b"" if step.source == NOWHERE else content(self._view, self._redirection(step.source))
        target = None
        if step.target and step.target != NOWHERE:
            target = open_output(self._view, self._redirection(step.target), append=step.appends)
        env = {**self._env, **step.env} if step.env else self._env
        exit_code, stdout, stderr = self._command(call, stdin, env, target and target.path)
        if step.errors == "with output":
            if stdout and stderr:
                raise UnforeseenError("it mixes an error message into its output")
            stdout, stderr = stdout or stderr, b""
        if target and stdout:
            spot = self._view.locate(target.path, follow=False)
            if spot.found is None or (spot.found.ino, spot.found.content) != (target.node.ino, target.node.content):
                raise UnforeseenError("it changes the file that takes its output")
            self._conversation.count_written(len(stdout))
            self._view.write(spot, [stdout], append=True)
        onward = stderr if step.errors == "onward" else b"" if step.target else stdout
        return exit_code, onward, stderr if step.errors == "shown" else b""

    def _redirection(self, path: str) -> Spot:
        spot = locate_plainly(self._view, self._cwd, path)
        if spot.found is not None and spot.found.links > 1:
            raise UnforeseenError("it redirects to or from a file that has several names")
        return spot

    def _command(self, call: Call, stdin: bytes, env: Environment, output: bytes | None) -> Answer:
        job, conversation = self._job, self._conversation
        conversation.check_alive()
        if call.script is not None:
            if output:
                raise UnforeseenError("a script may look at the file that takes its output")
            here = self._view.locate(".").node.ino
            answer = _Shell(job, conversation, self._cwd, env).run(Proof(parse(call.script)))
            if self._view.locate(".").node.ino != here:
                raise UnforeseenError("it takes away its own working directory")
            return answer
        if call.program in ("find", "xargs") and call.launched:
            return self._for_items(call, stdin, env)
        if call.launched:
            began = time.monotonic()
            answer = self._command(self._proved(call.launched, call), stdin, {**env, **call.env}, output)
            if call.program == "timeout" and time.monotonic() - began > int(call.operands[0].removesuffix("s")):
                raise UnforeseenError("it took longer than timeout allows")
            return answer
        if call.program == "exit":
            return int(call.operands[0]) & 0xFF if call.operands else self._exit_code, b"", b""
        if call.program == "cd":
            return self._cd(call.operands[0])
        if not PROGRAMS[call.program].ours:
            return run_in_engine(conversation, self._view, self._cwd, call, stdin)
        unread = [stdin]
        return run_program(
            ProgramCall(
                name=call.program,
                args=spell(call)[1:],
                view=self._view,
                cwd=self._cwd,
                env=env,
                exact=True,
                read_input=lambda: unread.pop() if unread else b"",
                notice=conversation.notices.append,
                check_alive=conversation.check_alive,
                output=output,
            )
        )

    def _cd(self, path: str) -> Answer:
        if not locate_plainly(self._view, self._cwd, path).node.is_dir:
            raise UnforeseenError("it names a file where a directory is expected")
        self._cwd = posixpath.normpath(posixpath.join(self._cwd, path))
        self._view = self._view.starting_at(self._cwd)
        return 0, b"", b""

    def _for_items(self, call: Call, stdin: bytes, env: Environment) -> Answer:
        if call.program == "xargs":
            commands, on_failure = items.for_xargs(call, stdin), 123
        else:
            exit_code, found, _ = self._command(prove_call(["find", *call.operands]), b"", env, None)
            if exit_code:
                raise UnforeseenError("it failed, and GNU may say so in other words")
            commands, on_failure = items.for_find(call, found), int(call.values("-exec") == ["+"])
        output, failed = _Output(), False
        for words in commands:
            inner = self._proved(words, call)
            if inner.changes and not call.changes:
                raise UnforeseenError("its data decides whether it changes files")
            exit_code, stdout, stderr = self._command(inner, b"", env, None)
            if exit_code > 125:
                raise UnforeseenError(f"a command that {call.program} ran ended with {exit_code}")
            output.add(stdout, stderr)
            failed |= exit_code != 0
        return output.answer(on_failure * failed)
