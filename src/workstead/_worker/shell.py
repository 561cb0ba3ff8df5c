"""Run a job in a fresh bashkit shell."""

from bashkit import Bash, ExecutionProfile

from workstead._worker.bashkit_abi import Mount
from workstead._worker.files import RemoteFiles
from workstead._worker.guard import OUTPUT, Guard
from workstead._worker.host import Host

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class ShellEngine:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._files = RemoteFiles(host)
        self._mount = Mount(self._files)
        self._spare: Bash | None = None
        self._shell: Bash | None = None
        self._settings: tuple[str, dict[str, str]] = ("", {})

    def prepare(self) -> None:
        """Build the next shell while nobody waits, guessing that its settings will be the last one's."""
        self._files.begin(None)
        self._spare = self._spare or self._new_shell(*self._settings)

    def run(
        self, manner: str, is_first: bool, source: str, cwd: str, env: dict[str, str], *rest: "Any"
    ) -> "tuple[Any, ...]":
        """A job is one live script, or guarded commands, which can share a shell since they leave no trace in it."""
        if self._settings != (cwd, env):
            self._settings, self._spare, self._shell = (cwd, env), None, None
        if is_first or self._shell is None:
            self._shell, self._spare = self._spare or self._new_shell(*self._settings), None
        if manner == "guarded":
            return *self._run_guarded(self._shell, source, Guard(*rest)), self._files.used
        from workstead._worker.live import run_live

        shell, self._shell = self._shell, None
        self._files.begin(None)
        exit_code = run_live(shell, self._host, self._files, self._new_shell, source, *rest)
        return exit_code, self._files.notices, self._files.used

    def _run_guarded(self, shell: Bash, source: str, guard: Guard) -> tuple[int, bytes, bytes, str | None]:
        """The engine's synchronous call is twenty times cheaper than its live one. The output goes to the guard."""
        self._files.begin(guard)
        result = shell.execute_sync(source)
        unforeseen = self._files.unforeseen
        if result.error:
            unforeseen = unforeseen or f"the isolate stopped: {result.error}"
        elif result.stdout or result.stderr_truncated:
            unforeseen = unforeseen or "some of its output went astray in the isolate"
        if unforeseen := unforeseen or guard.check_errors(result.stderr):
            return 1, b"", b"", unforeseen
        return result.exit_code, guard.held[OUTPUT], result.stderr.encode(), None

    def _new_shell(self, cwd: str, env: dict[str, str]) -> Bash:
        shell = Bash(username="agent", hostname="workstead", cwd=cwd, env=env, profile=ExecutionProfile.Interactive)
        shell.mount("/", self._mount.filesystem)
        return shell
