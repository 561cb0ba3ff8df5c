"""Which remotes the application has named. The agent can write any URL into `.git/config`."""

from workstead._errors import GitError
from workstead._git.forms import Arguments
from workstead._git.transport import split_credentials
from workstead._store import Store

_SETTING = "git_remotes"


class NamedByApplication:
    """A `Network`. Trust is by repository and remote, so a token for one can never be steered to another."""

    def __init__(self, store: Store, arguments: Arguments, auth: tuple[str, str] | None) -> None:
        self._store = store
        self._auth = auth
        self._given = {split_credentials(name)[0] for name in arguments.names}
        self._learnt: dict[str, str] = {}

    def admit(self, url: str, remote: str | None) -> tuple[str, str] | None:
        if url in self._given:
            self._learnt |= {remote: url} if remote else {}
        elif (self._store.setting(_SETTING) or {}).get(remote) != url:
            raise GitError(f"the remote {url} was not named by the application. If you trust it, pass it as the remote")
        return self._auth

    def remember(self) -> None:
        if self._learnt:
            with self._store.exclusive():
                self._store.set_setting(_SETTING, (self._store.setting(_SETTING) or {}) | self._learnt)
