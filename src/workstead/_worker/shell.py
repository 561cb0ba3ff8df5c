"""Run one script in a fresh bashkit shell."""

from bashkit import Bash, ExecutionProfile

from workstead._worker.bashkit_abi import Mount
from workstead._worker.files import RemoteFiles
from workstead._worker.guard import Conditions, Guard
from workstead._worker.host import Host

# Exit code, held stdout, held stderr, what was unforeseen, notices.
Outcome = tuple[int, bytes, bytes, str | None, list[str]]


class ShellEngine:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._files = RemoteFiles(host)
        self._mount = Mount(self._files)
        self._spare: Bash | None = None
        self._settings: tuple[str, dict[str, str]] = ("", {})

    def prepare(self) -> None:
        """Build the next shell while nobody waits, guessing that its settings will be the last one's."""
        self._files.begin(None)
        self._spare = self._new_shell()

    def run(
        self,
        source: str,
        cwd: str,
        env: dict[str, str],
        commands: list[str],
        has_input: bool,
        conditions: Conditions | None,
    ) -> Outcome:
        """With `conditions`, the run is speculative."""
        shell, self._spare = self._spare, None
        if shell is None or self._settings != (cwd, env):
            self._settings = (cwd, env)
            shell = self._new_shell()
        guard = Guard(conditions) if conditions else None
        self._files.begin(guard)
        if guard:
            return self._run_held(shell, source, guard)
        from workstead._worker.live import run_live

        exit_code = run_live(shell, self._host, self._files, source, commands, has_input)
        return exit_code, b"", b"", None, self._files.notices

    def _run_held(self, shell: Bash, source: str, guard: Guard) -> Outcome:
        """The engine's synchronous call is twenty times cheaper than its live one, but its output is text."""
        result = shell.execute_sync(source)
        unforeseen = self._files.unforeseen
        if result.error:
            unforeseen = unforeseen or f"the isolate stopped: {result.error}"
        elif result.stdout_truncated or result.stderr_truncated:
            unforeseen = unforeseen or "its output is too large for the isolate"
        elif "\ufffd" in result.stdout or "\ufffd" in result.stderr:
            unforeseen = unforeseen or "its output is not UTF-8"
        stdout = result.stdout.encode()
        if unforeseen := unforeseen or guard.check_size(len(stdout)) or guard.check_errors(result.stderr):
            return 1, b"", b"", unforeseen, []
        return result.exit_code, stdout, result.stderr.encode(), None, []

    def _new_shell(self) -> Bash:
        cwd, env = self._settings
        shell = Bash(username="agent", hostname="workstead", cwd=cwd, env=env, profile=ExecutionProfile.Interactive)
        shell.mount("/", self._mount.filesystem)
        return shell
