"""`ws.git` and `ws.artifacts`, apart from the other parts because they are slow to import."""

from workstead._git.api import Git
from workstead._git.artifacts.api import Artifacts
from workstead._remote.forwarding import Part, forwarding


@forwarding("git")
class RemoteGit(Part, Git):
    pass


@forwarding("artifacts")
class RemoteArtifacts(Part, Artifacts):
    pass
