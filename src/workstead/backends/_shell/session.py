"""Run a job: held back if the router has proved it, and live otherwise."""

from collections.abc import Mapping

from workstead._runtime.job import Job, UnforeseenError
from workstead.backends._line import StoppedError
from workstead.backends._shell.commands import Command
from workstead.backends._shell.conversation import Conversation
from workstead.backends._shell.held import run_held
from workstead.backends._shell.live import LiveRun

_NOT_UNICODE = "the shell isolate takes only UTF-8 in a script and its environment"


class ShellSession:
    def __init__(self, commands: Mapping[str, Command]) -> None:
        self._commands = commands

    def run(self, job: Job) -> int:
        job._repeatable = True
        if not _is_unicode(job.source, job.cwd, *job.env, *job.env.values()):
            if job._speculative:
                raise UnforeseenError(_NOT_UNICODE)
            job.write("stderr", f"bash: {_NOT_UNICODE}\n".encode())
            return 2
        conversation = Conversation(job)
        try:
            if job._proof is None:
                exit_code = LiveRun(job, conversation, self._commands).run()
            else:
                exit_code, stdout, stderr = run_held(job, conversation, job._proof)
                job.write("stdout", stdout)
                job.write("stderr", stderr)
        except StoppedError:
            return 128 + conversation.signal
        finally:
            conversation.close()
        for notice in conversation.notices:
            job.notice(notice)
        return exit_code

    def close(self) -> None:
        """The workers belong to the pool."""


def _is_unicode(*texts: str) -> bool:
    try:
        "".join(texts).encode()
    except UnicodeEncodeError:
        return False
    return True
