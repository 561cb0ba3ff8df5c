"""Run each cell as a command in the kernel's container, and say what became of the variables."""

import json
import signal
from functools import cache
from pathlib import Path

from workstead._errors import InvalidArgumentError
from workstead._runtime.job import BackendDiedError, Job
from workstead.backends._container.lifetime import Settings
from workstead.backends._container.session import Containers, ContainerSession
from workstead.backends._container.system import OWN
from workstead.backends._kernel.client_job import GRACE_SECONDS, ClientJob
from workstead.backends._kernel.turns import Turns
from workstead.backends._reset import without_reset

_PACKAGE = f"{OWN}/kernel/workstead_kernel"
_HAS_RUN = b"a cell has run"
_NOT_FOUND = 127
_NO_PYTHON = (
    "The kernel needs python3, and its image has none on PATH. Build the image with Python 3.8 or newer, "
    "or use the python backend, which needs none."
)
_NO_SECRET_FILES = (
    "The kernel takes no secret_files, since its variables would keep them past the run. "
    "Use the container backend, or grant a secret with ws.secrets."
)


class KernelSession:
    def __init__(self, containers: Containers, settings: Settings) -> None:
        self._settings = settings
        self._container = ContainerSession(containers, settings._replace(resident=True, files=_program()))
        self._turns = Turns()

    def run(self, job: Job) -> int:
        if job._secret_files:
            raise InvalidArgumentError(_NO_SECRET_FILES)
        if stopped_by := self._turns.wait(job):
            return 128 + stopped_by
        try:
            return self._run_cell(job)
        finally:
            # The turn lasts until the step is committed, or the next cell's writes would be listed under this one.
            leave = job._after_commit

            def leave_and_pass_on() -> None:
                try:
                    leave()
                finally:
                    self._turns.pass_on()

            job._after_commit = leave_and_pass_on

    def close(self) -> None:
        self._container.close()

    def _run_cell(self, job: Job) -> int:
        source, is_reset = without_reset(job.source)
        command = f"exec python3 -I -S {_PACKAGE}/client.py {'reset' if is_reset else 'keep'}"
        client = ClientJob(job, command, self._cell(job, source))
        try:
            exit_code = self._container.run(client)
        except BackendDiedError as error:
            raise BackendDiedError(f"{error}, so its variables are gone") from None
        finally:
            if client.cells_before is not None and job._variables.load() is None:
                job._variables.kept = _HAS_RUN
            elif client.cells_before == 0 and not is_reset:
                job.notice(
                    "The kernel has restarted, so its earlier variables and imports are gone: define them again. "
                    f"It ends after {self._settings.sleep_after:g} idle seconds, when the workspace is closed or its "
                    "path rules change, when a step is refused, when a container on another channel runs, and when a "
                    "cell brings it down."
                )
        return _outcome(job, client, exit_code)

    def _cell(self, job: Job, source: str) -> bytes:
        env = self._container.environment(job) | {"PWD": job.cwd}
        given = {"PWD", *(name for name, value in job.env.items() if job._defaults.get(name) != value)}
        cell = {
            "source": source,
            "args": job.args,
            "cwd": job.cwd,
            "defaults": {name: env[name] for name in env.keys() - given},  # these give way to what a cell has set
            "env": {name: env[name] for name in given},
            "largest_file": job._largest_file,
        }
        return json.dumps(cell).encode()


def _outcome(job: Job, client: ClientJob, exit_code: int) -> int:
    if client.exit_code is not None:
        if not client.is_killed:
            return client.exit_code
        job.notice("The cell was interrupted. The kernel has kept its variables.")
        return 128 + signal.SIGKILL
    if client.cells_before is None:
        if client.signals or job._run._signals.killed:
            return 128 + (signal.SIGKILL if job._run._signals.killed else client.signals[0])
        if exit_code == _NOT_FOUND and "python3: not found" in client.complaint:
            job._explain(_NO_PYTHON)
            return exit_code
        raise BackendDiedError(f"it did not start ({client.complaint or f'exit code {exit_code}'})")
    if client.is_killed:
        job._explain(
            f"The cell went on for {GRACE_SECONDS:g} seconds after an interrupt, so the kernel was ended. "
            "Its variables are gone."
            if exit_code == 128 + signal.SIGKILL and client.was_forced
            else "The kernel ended as the cell was interrupted. Its variables are gone."
        )
        return 128 + signal.SIGKILL
    ending = -signal.SIGKILL if client.died_with is None else client.died_with  # it dies with its keeper or its client
    how = f"was ended by {_signal_name(-ending)}" if ending < 0 else f"exited with code {ending}"
    if -ending in client.signals:
        job._explain(f"The kernel {how}. Its variables are gone. To stop a cell and keep them, send SIGINT.")
        return 128 - ending
    raise BackendDiedError(f"its Python {how}, so its variables are gone")


def _signal_name(number: int) -> str:
    return next((known.name for known in signal.Signals if known == number), f"signal {number}")


@cache
def _program() -> tuple[tuple[str, bytes], ...]:
    files = sorted(Path(__file__).with_name("inside").glob("*.py"))
    return tuple((f"{_PACKAGE}/{file.name}", file.read_bytes()) for file in files)
