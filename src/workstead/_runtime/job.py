"""One attempt at a run, as its backend sees it."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

from workstead._egress.network import Network, Passage
from workstead._fs.files import Files
from workstead._fs.ledger import OpenStep
from workstead._fs.mirror import Collected
from workstead._fs.policed import PolicedView
from workstead._policy.rules import UNLIMITED
from workstead._runtime.request import ENVIRONMENT, ON_A_TERMINAL, Request
from workstead._runtime.result import Image, Stream
from workstead._runtime.router.proof import Proof
from workstead._runtime.run import Run
from workstead._store import StepRecord
from workstead._store.states import States


class UnforeseenError(Exception):
    """A speculative attempt met something that it may get wrong. The message says what."""


class BackendDiedError(Exception):
    """The process that had the job is gone. The message says why, as far as is known."""


class Variables:
    """What a backend carries over from its last run, as bytes of its own. They are stored with the run's step."""

    def __init__(self, states: States, backend: str) -> None:
        self.kept: bytes | None = None  # set it after `load`, to have it stored
        self._states = states
        self._backend = backend
        self._loaded_from: str | None = None

    def load(self) -> bytes | None:
        self._loaded_from, data = self._states.get(self._backend)
        return data

    def store(self, step: str) -> bool:
        """For the runtime, inside the step's transaction. False if another run has stored its own since `load`."""
        return self.kept is None or self._states.replace(self._backend, self._loaded_from, step, self.kept)


class Job:
    """What to run, and the only ways to affect anything.

    Attributes:
        id, source, cwd, env, args: the request. `env` is the whole environment.
        value: set it to a JSON value to fill `Result.value`.
        images: add to it to fill `Result.images`.
    """

    def __init__(
        self,
        run: Run,
        request: Request,
        view: PolicedView,
        network: Network,
        started: StepRecord,
        proof: Proof | None,
        variables: Variables,
        image_env: Mapping[str, str],
    ) -> None:
        self.id = run.id
        self.source = request.source
        self.cwd = request.cwd
        self._defaults = {**ENVIRONMENT, **image_env}
        self.env = self._defaults | (ON_A_TERMINAL if run._terminal else {}) | network.placeholders() | request.env
        self.args = request.args
        self.value: Any = None
        self.images: list[Image] = []
        self._run = run
        self._view = view
        self._network = network
        self._project = network.store.database.name.partition("/")[0]
        self._secret_files = request.secret_files
        # One byte more than is allowed, so that a file which was cut short is refused and not saved.
        limit = view.warden.authority.rules.max_file
        self._largest_file = None if limit == UNLIMITED else limit + 1
        self._started = started  # what a checkpoint of it is recorded as
        self._notices: list[str] = []
        self._proof = proof
        self._speculative = proof is not None  # raise `UnforeseenError` rather than give an answer that may be wrong
        self._repeatable = False  # set by a backend that has no effects but through this job
        self._escaped = False
        self._left_processes = False  # set by the container
        self._variables = variables
        self._discarded = False  # set by a backend to have the step recorded without its staged changes
        # A backend that works in the mirror's directory sets these. `_collect` then commits in place of the stage.
        self._collect: Callable[[StepRecord], Collected] | None = None
        self._after_commit: Callable[[], None] = lambda: None
        view.before_scratch = lambda: self._escape("it uses /tmp")

    @cached_property
    def fs(self) -> Files:
        """The workspace's files, with this job's own writes on top. Permission bits bind as they do their owner."""
        return Files(OpenStep(self._view))

    @cached_property
    def _passage(self) -> Passage:
        """The way out. Call `_escape` before sending anything through it."""
        return self._network.passage(self.id, self.notice)

    @property
    def has_input(self) -> bool:
        return self._run._input.given

    def read(self) -> bytes:
        """The next piece of standard input, once there is one. Empty at its end, and once the run is killed."""
        return self._run._input.read()

    def write(self, stream: Stream, data: bytes) -> None:
        """Send output to the caller, live."""
        self._run._output.write(stream, data)

    def notice(self, text: str) -> None:
        """Tell the caller something that is not the program's own output."""
        if text not in self._notices:
            self._notices.append(text)

    def on_signal(self, handler: Callable[[int], object] | None) -> None:
        """Have `handler(number)` called, from any thread, on `kill` and with SIGKILL on timeout. It must not block.

        Signals that came earlier are delivered at once.
        """
        self._run._signals.handle_with(handler)

    def _explain(self, text: str) -> None:
        """A notice that goes to standard error too, for a caller who looks nowhere else."""
        self.notice(text)
        self.write("stderr", f"workstead: {text}\n".encode(errors="backslashreplace"))

    def _escape(self, how: str) -> None:
        """Call before any effect that dropping this attempt would not take back."""
        if self._speculative:
            raise UnforeseenError(how)
        self._escaped = True
