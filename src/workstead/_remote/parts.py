"""The parts of a workspace that need little but forwarding."""

from workstead._egress.api import Egress, Secrets
from workstead._history import History
from workstead._history.history import _checked
from workstead._remote.files import RemoteFiles
from workstead._remote.forwarding import Part, forwarding
from workstead._workspace.policy import Policy


@forwarding("history")
class RemoteHistory(Part, History):
    def at(self, point: str) -> RemoteFiles:
        past = RemoteFiles(self._link, _checked(point))
        past.exists(".")  # so that a point which is not there is an error now
        return past


@forwarding("policy")
class RemotePolicy(Part, Policy):
    pass


@forwarding("egress")
class RemoteEgress(Part, Egress):
    pass


@forwarding("secrets")
class RemoteSecrets(Part, Secrets):
    pass
