"""Which remotes the application has named. The agent can write any URL into `.git/config`."""

from typing import Any
from urllib.parse import urlsplit

from workstead._audit.recorder import Outcome, Recorder
from workstead._errors import GitError
from workstead._git.call import Call
from workstead._git.forms import ARTIFACT_SCHEME, Arguments
from workstead._git.transport import SILENT_SECONDS, Credentials, split_credentials
from workstead._store import Store

_SETTING = "git_remotes"


class NamedByApplication:
    """A `Network`. Trust is by repository and remote, so a token for one can never be steered to another."""

    credentials_hint = "Give auth=(user, token)"

    def __init__(self, store: Store, recorder: Recorder, arguments: Arguments, auth: Credentials) -> None:
        self._store = store
        self._recorder = recorder
        self._auth = auth
        self._given = {split_credentials(name)[0] for name in arguments.names}
        self._learnt: dict[str, str] = {}

    def admit(self, url: str, remote: str | None) -> str:
        """Credentials are kept out of `.git/config`, where the agent could read them."""
        if (url := split_credentials(url)[0]) in self._given:
            self._learnt |= {remote: url} if remote else {}
        elif not self._is_trusted(url, remote):
            self.record(url, "denied")
            raise GitError(f"the remote {url} was not named by the application. If you trust it, pass it as the remote")
        return url

    def _is_trusted(self, url: str, remote: str | None) -> bool:
        """An artifact is no way out, so it needs no naming, but it cannot take the place of what was named."""
        named = (self._store.setting(_SETTING) or {}).get(remote)
        return url.startswith(ARTIFACT_SCHEME) if named is None else bool(named == url)

    def client(self, call: Call, url: str, credentials: Credentials) -> Any:
        from dulwich.client import Urllib3HttpGitClient

        parts = urlsplit(url)
        user, password = self._auth or credentials or (None, None)
        base = f"{parts.scheme}://{parts.netloc}"
        return Urllib3HttpGitClient(
            base, username=user, password=password, timeout=SILENT_SECONDS, thin_packs=False, quiet=True
        )

    def vet(self, call: Call, pack: str) -> None:
        """The application chose the remote, and may want a large one."""

    def record(self, url: str, outcome: Outcome) -> None:
        self._recorder.record("request", url, outcome)

    def remember(self) -> None:
        if self._learnt:
            with self._store.exclusive():
                self._store.set_setting(_SETTING, (self._store.setting(_SETTING) or {}) | self._learnt)
