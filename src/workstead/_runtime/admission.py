"""Put a run to the gate."""

from workstead._errors import InvalidArgumentError
from workstead._fs.authority import Warden
from workstead._policy.gate import GateRefusedError, RunEvent
from workstead._runtime.backend import Backend
from workstead._runtime.plan import Plan, Planner
from workstead._runtime.request import Request

_MOST_REWRITES = 3


class Admission:
    """The gate is asked once for each backend that is tried, since its answer may depend on which."""

    def __init__(self, given: Request, has_input: bool, planner: Planner, warden: Warden) -> None:
        self._given = given
        self._has_input = has_input
        self._planner = planner
        self._warden = warden
        self._admitted_to: Backend | None = None

    def decide(self, request: Request, plan: Plan) -> tuple[Request, Plan]:
        """What to run instead, and where. The gate always sees the source as it was given, never its own rewrite."""
        warden, given = self._warden, self._given
        try:
            for _ in range(_MOST_REWRITES):
                if plan.refusal or plan.backend is self._admitted_to:
                    return request, plan
                asked = {"source": given.source, "backend": plan.backend.id, "cwd": given.cwd}
                source = warden.authority.gate.ask(RunEvent, warden.run, warden.give_up, **asked).source
                self._admitted_to = plan.backend
                if source != request.source:
                    request = given.running(source)
                    plan = self._planner.plan(request, self._has_input)
            reason = "each rewrite of it needs another backend"
        except (GateRefusedError, InvalidArgumentError) as why:
            reason = str(why)
        return request, Plan(plan.backend, plan.reason, refusal=f"The gate refused this run: {reason}")
