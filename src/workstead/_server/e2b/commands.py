"""An E2B command as a run, and a run's result as the end of an E2B process."""

import re
import shlex
from typing import Any

from pydantic import Field

from workstead._fs.paths import in_user_home, to_text
from workstead._runtime.result import Result
from workstead._runtime.router import inspect
from workstead._server.e2b.failures import E2bError
from workstead._server.e2b.paths import HOME, absolute
from workstead._server.e2b.protocol import Message
from workstead._server.e2b.sandboxes import Sandbox
from workstead._server.hosted import Hosted

_BASH = ("/bin/bash", "/usr/bin/bash", "bash")
_PROFILES = (".bash_profile", ".bash_login", ".profile")
# On the isolate's allow-list, only these can tell that the home and /workspace have another name here.
_SEES_THE_HOME = re.compile(r"~|\.\.")
_PROGRAMS_THAT_DO = ("git", "pwd")


class ProcessConfig(Message):
    cmd: str = ""
    args: list[str] = Field(default_factory=list)
    envs: dict[str, str] = Field(default_factory=dict)
    cwd: str | None = None


def options_for(ws: Hosted, sandbox: Sandbox, config: ProcessConfig) -> dict[str, Any]:
    """The `source`, `cwd` and `env` of its run."""
    if not config.cmd:
        raise E2bError(400, "The command is empty. Give a program's name.")
    source, env = _source_of(ws, config), sandbox.record.env | config.envs
    try:
        cwd = ws.runtime._directory(given := absolute(config.cwd or ""))
    except PermissionError:  # a folder of the system, which only the container can enter
        source, cwd, given = f"cd -P {shlex.quote(given)} || exit; {source}", "/tmp", "/tmp"
    except (FileNotFoundError, NotADirectoryError):
        raise E2bError(400, f"cwd {config.cwd!r:.200} does not exist, or is not a folder.") from None
    own = {"E2B_SANDBOX": "true", "E2B_SANDBOX_ID": sandbox.id, "E2B_TEMPLATE_ID": sandbox.record.template}
    if not _is_blind_to_the_home(source, env):
        # `pip install --user` goes on using /home/agent, which is on PATH and may come filled from the template.
        own |= {"HOME": HOME, "PYTHONUSERBASE": "/home/agent/.local"}
        if f"{given}/".startswith(f"{HOME}/"):
            own["PWD"] = to_text(in_user_home(cwd.encode(errors="surrogateescape")))
    return {"source": source, "cwd": cwd, "env": own | env}


def _source_of(ws: Hosted, config: ProcessConfig) -> str:
    """Without the SDKs' `bash -l -c`, so that `auto` can route it and history shows what was typed."""

    def profile() -> str | None:
        return next((name for name in _PROFILES if ws.fs.exists(f"{HOME}/{name}")), None)

    match config.args if config.cmd in _BASH else None:
        case ["-c", script]:
            return script
        case ["-l", "-c", script]:
            return f". {HOME}/{name}; {script}" if (name := profile()) else script
        case ["-i", "-l"] if not profile():  # it then reads .bashrc, as the usual profile would have had it do
            return "exec bash -i"
    return f"exec -- {shlex.join([config.cmd, *config.args])}"


def _is_blind_to_the_home(source: str, env: dict[str, str]) -> bool:
    """If so it can do without $HOME and $PWD, either of which would keep it from the isolate."""
    if _SEES_THE_HOME.search(source):
        return False
    verdict = inspect(source, env)
    return verdict.obstacle is None and verdict.programs.isdisjoint(_PROGRAMS_THAT_DO)


def end_of(result: Result) -> dict[str, Any]:
    """As Go words it. Notices have no other way to the caller."""
    was_signalled = result.status == "cancelled"
    status = "signal: killed" if was_signalled else f"exit status {result.exit_code}"
    end = {"exitCode": -1 if was_signalled else result.exit_code, "exited": not was_signalled, "status": status}
    return end | {"error": "\n".join([status, *result.notices])} if result.exit_code else end
