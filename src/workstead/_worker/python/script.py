"""One script's run in a Monty session, and the answers to all that it asks meanwhile."""

import ast
import builtins
import json
import os
import re
import signal
import traceback
import warnings
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any

from pydantic_monty import MontyCrashedError, MontyError, MontyRuntimeError, MontySession, MontySyntaxError

from workstead._worker.host import Host
from workstead._worker.python import dates, limits, patterns, tracebacks
from workstead._worker.python.files import Files
from workstead._worker.python.gaps import is_gap
from workstead._worker.python.limits import UnsupportedError
from workstead._worker.python.modules import Modules, served_name, unprefixed
from workstead._worker.python.rewrite import HEADER, Rewriter
from workstead._worker.python.state import State
from workstead._worker.python.system import System

_MESSAGE_CHARACTERS = 500  # as many as the guest reports
_THIS_RUN, _EARLIER_RUN = "<run>", "<earlier run>"
_NOT_PYTHON = re.compile(r"\s*(?:[!%]|```|(?:python|pip)[\d.]* +[^\s=])")
_ONLY_PYTHON = "workstead: This backend takes plain Python source. Give shell commands to the default backend.\n"


class Script:
    def __init__(
        self,
        host: Host,
        session: MontySession,
        state: State,
        cwd: str,
        env: dict[str, str],
        args: Any,
        functions: list[str],
    ) -> None:
        self._host = host
        self._session = session
        self._state = state
        self._cwd = cwd
        self._args = args
        self._functions = functions
        self._pid = session.worker_pid
        self._files = Files(host)
        self._system = System(self._files, env)
        self._modules = Modules(host, self._files, state, cwd)
        self._defined = set(state.defined)
        self._genuine: deque[str] = deque(maxlen=1000)  # messages of exceptions that Monty did not make up
        self._gap: str | None = None
        self._exit: tuple[str, int | None] = ("", 0)  # the message of the last SystemExit, and its number
        self._unfinished_report = ""
        self._guest_calls: dict[str, Callable[..., Any]] = {
            "environment": env.copy,
            "path": self._system.for_guest,
            "file": self._files.use,
            "close": self._files.close,
            "output": self._write,
            "import": self._modules.before_import,
            "re": patterns.answer,
            "strptime": dates.parsed,
            "timedelta": dates.span,
        }

    def run(self, source: str) -> tuple[int, str | None]:
        """The exit code, and the value as JSON. Raises `UnsupportedError` if nothing of the run may be kept."""
        try:
            self._modules.refresh()
            exit_code, value = self._evaluate(source)
            try:
                self._files.flush()
            except OSError as error:
                exit_code = self._fail(f"workstead: A file that was left open could not be written: {error}\n")
        finally:
            self._files.host = None
        self._state.defined = sorted(self._defined)
        if value is not None and len(value.encode()) > limits.VALUE:
            limit = f"{limits.VALUE >> 20} MiB"
            return self._fail(f"workstead: The value passes the limit of {limit}. Write it to a file.\n"), None
        return exit_code, value

    def _evaluate(self, source: str) -> tuple[int, str | None]:
        state = self._state
        if not state.runs:
            self._feed(HEADER)
        state.runs += 1
        state.sources[key := str(state.runs)] = [_THIS_RUN, source]
        # A script's own variable of this name is left alone, unless a run has been given `args` since.
        inputs = {"args": self._args} if self._args is not None or state.had_args else {}
        try:
            code = self._code(key, None)
        except SyntaxError as error:
            hint = _ONLY_PYTHON if _NOT_PYTHON.match(source) else ""
            exit_code, value = self._fail("".join(traceback.format_exception_only(error)) + hint), None
        else:
            state.had_args = self._args is not None
            exit_code, value = self._execute(code, inputs)
        state.sources[key][0] = _EARLIER_RUN
        if "def" not in source:  # no later traceback can lead into it
            del state.sources[key]
        return exit_code, value

    def _execute(self, code: str, inputs: dict[str, Any]) -> tuple[int, str | None]:
        try:
            self._feed(code, inputs)
        except (MontyRuntimeError, MontySyntaxError) as error:
            return self._uncaught(error), None
        return 0, self._end()[0]

    def _end(self) -> Any:
        try:
            return self._feed("_workstead.end()")
        except MontyRuntimeError:
            raise UnsupportedError("it changes _workstead, which is the isolate's own name") from None

    def _code(self, key: str, module: str | None) -> str:
        filename, source = self._state.sources[key]
        rewriter = Rewriter(self._modules.package, self._functions, filename, module)
        try:
            with warnings.catch_warnings(action="ignore"):
                compile(source, filename, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)  # never run
                code = rewriter.rewritten(source, key)
        except RecursionError:
            raise UnsupportedError("its source is nested too deeply") from None
        except ValueError as error:
            raise UnsupportedError(f"its source cannot be translated ({error})") from None
        self._defined |= rewriter.defined
        return code

    def _feed(self, code: str, inputs: dict[str, Any] | None = None) -> Any:
        names = {name: partial(self._answer, self._function, name) for name in self._functions}
        try:
            return self._session.feed_run(
                code,
                inputs=inputs,
                external_lookup={"args": None, "_workstead_call": partial(self._answer, self._for_guest), **names},
                print_callback=self._printed,
                cwd=self._cwd,
                os=lambda *, name, args, kwargs, **_: self._answer(self._for_monty, name, args, kwargs),
            )
        except (MontyRuntimeError, MontySyntaxError):
            raise
        except MontyCrashedError:
            self._gap = self._gap or f"the engine died, as it does on passing {limits.MEMORY >> 20} MiB of memory"
        except (MontyError, UnicodeError, RuntimeError, TypeError) as error:
            self._gap = self._gap or f"a value cannot be passed to the engine ({type(error).__name__})"
        finally:
            if self._gap:
                raise UnsupportedError(self._gap) from None

    def _uncaught(self, error: MontyRuntimeError | MontySyntaxError) -> int:
        message = error.display("msg")
        kind = error.display("type-msg").partition(":")[0]
        if gap := self._gap_in(kind, message, None):
            raise UnsupportedError(gap)
        frames = self._end()[1]
        if kind == "SystemExit":
            number = self._exit[1] if self._exit[0] == message else None if message else 0
            return self._fail(message + "\n") if number is None else number & 0xFF
        if kind == "KeyError" and message and not message.startswith(("'", '"')):
            message = repr(message)
        return self._fail(tracebacks.formatted(frames, self._state.sources, kind, unprefixed(message)))

    def _gap_in(self, kind: str, message: str, frame: tracebacks.Frame | None) -> str | None:
        if (message := message[:_MESSAGE_CHARACTERS]) in self._genuine:
            return None
        if kind == "MemoryError":
            return limits.OUT_OF_MEMORY
        if not is_gap(kind, message := unprefixed(message), self._defined):
            return None
        where = ""
        if frame is not None and (source := self._state.sources.get(frame[0])):
            where = f" (line {frame[2]})" if source[0] == _THIS_RUN else f" ({source[0]}, line {frame[2]})"
        if "cannot suspend" in message:
            return f"it uses a file, re or a function of the application's where the engine cannot wait for one{where}"
        return f"it met {kind}: {message}{where}"

    def _answer(self, handler: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        try:
            if self._gap is None:
                return handler(*args, **kwargs)
        except UnsupportedError as why:
            self._give_up(str(why))
        except MemoryError:
            self._give_up(limits.OUT_OF_MEMORY)
        except Exception as error:
            self._genuine.append(str(error)[:_MESSAGE_CHARACTERS])
            raise
        return None

    def _give_up(self, why: str) -> None:
        """An exception could be caught, so the engine is ended instead. Its pool starts another."""
        if self._gap is None and self._pid is not None:
            os.kill(self._pid, signal.SIGKILL)
        self._gap = self._gap or why

    def _for_guest(self, name: str, *args: Any) -> Any:
        return self._guest_calls[name](*args)

    def _for_monty(self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if name == "Path.read_text" and (served := served_name(str(args[0]))):
            return self._modules.source(served, self._code)
        return self._system.for_monty(name, args, kwargs)

    def _function(self, name: str, /, *args: Any, **kwargs: Any) -> Any:
        try:
            arguments = json.dumps([args, kwargs])
        except TypeError:
            raise TypeError(f"{name}() takes only JSON values") from None
        kinds, text = self._host.call("function", name, arguments)
        if not kinds:
            return json.loads(text)
        plain = [kind for kind in kinds if not kind.startswith(("Unicode", "Base", "System", "Memory", "object"))]
        raise (getattr(builtins, plain[0]) if plain and "Group" not in plain[0] else RuntimeError)(text)

    def _printed(self, stream: str, text: str) -> None:
        """The guest reports on Monty's standard error, which it can do even where it cannot call out."""
        if self._gap is not None:
            return
        if stream == "stdout":
            self._write("stdout", text.encode())
            return
        *lines, self._unfinished_report = (self._unfinished_report + text).split("\n")
        for line in lines:
            if self._gap is None:
                self._reported(*json.loads(line))

    def _reported(self, what: str, text: str, detail: Any) -> None:
        if what == "stderr":
            self._write("stderr", text.encode())
        elif what == "own":
            self._genuine.append(text)
        elif what == "exit":
            self._exit = text, detail
        elif gap := self._gap_in(detail[0], text, detail[1]) if what == "caught" else text:
            self._give_up(gap)

    def _write(self, stream: str, data: bytes) -> None:
        self._host.tell("output", "stderr" if stream == "stderr" else "stdout", memoryview(data).tobytes())

    def _fail(self, text: str) -> int:
        self._write("stderr", text.encode(errors="backslashreplace"))
        return 1
