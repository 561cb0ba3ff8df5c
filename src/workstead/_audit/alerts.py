"""Which events deserve a person's attention."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from workstead._audit.events import Event

BURST_DENIALS = 10
WINDOW_SECONDS = 60
MOST_IN_WINDOW = 20

_CREDENTIALS = r"""
    \.env(?:rc|(?:[._-][\w-]{1,40}){0,4}) | id_(?:rsa|dsa|ecdsa|ed25519)(?:[_-][\w-]{1,40})? | \.ssh/[\w-]{1,80}
  | [._]netrc | \.npmrc | \.pypirc | \.git-credentials | \.pgpass | \.my\.cnf | \.htpasswd | \.s3cfg | \.boto
  | \.vault-token | \.aws/credentials | \.docker/config\.json | \.kube/config | \.config/gh/hosts\.yml
  | \.(?:cargo|gem)/credentials(?:\.toml)? | \.azure/\w{1,40}\.json | huggingface/token | credentials\.tfrc\.json
  | (?:application_default_)?credentials\.json | secrets\.(?:json|toml|ya?ml)
  | [\w.-]{1,80}\.(?:env|key|p12|pfx|jks|keystore|ppk) | [\w.-]{0,80}key\.pem | \.ssh/[\w.-]{1,80}\.pem
"""
_CREDENTIAL = rf"(?x) (?<![\w.-]) (?:{_CREDENTIALS}) (?![\w./-])"
# The pattern is slow beside a search for these, and each of its matches holds one.
_HINTS = (
    r"env|id_|ssh|netrc|npmrc|pypirc|credentials|pass|\.cnf|s3cfg|boto|token|docker|kube|hosts|azure|secrets|key"
    r"|\.p12|\.pfx|\.jks|\.ppk"
)
_HARMLESS = r"(?:[._-](?:example|sample|template|dist|defaults|schema)\b|/(?:config|known_hosts|authorized_keys)$)"
_CODE = r"\.(?:env|key)$"  # in a run's source, `process.env` and `item.key` are not files
_READS_ON_RECORD = r"shell(?![\w.-])"  # a run's detail starts with its backend


class Watch:
    """Its state is stored between drains, so that what short-lived processes do adds up."""

    def __init__(self, state: Mapping[str, Any]) -> None:
        self._denials: list[float] = list(state.get("denials", ()))
        self._last_burst: float = state.get("last_burst", 0.0)
        self._raised: dict[str, float] = dict(state.get("raised", {}))
        self._hint = re.compile(_HINTS).search

    def state(self) -> dict[str, Any]:
        return {"denials": self._denials, "last_burst": self._last_burst, "raised": self._raised}

    def see(self, event: Event) -> Iterator[tuple[str, str]]:
        """The target and detail of each alert."""
        op, outcome = event["op"], event["outcome"]
        if op == "run":
            source = event["targets"][0]
            if self._hint(source) and not re.match(_READS_ON_RECORD, event["detail"] or ""):
                for name in dict.fromkeys(re.findall(_CREDENTIAL, source)):
                    if not _is_harmless(name) and (name.startswith(".") or not re.search(_CODE, name)):
                        yield from self._once(event, name, "A run's source names a credential file.")
        elif outcome == "denied" or (op == "read" and outcome == "ok"):
            what = "A credential file was read." if outcome == "ok" else "Access to a credential file was denied."
            for path in event["targets"]:
                if self._hint(path) and is_credential(path):
                    yield from self._once(event, path, what)
        if outcome == "denied":
            yield from self._burst(event)

    def _once(self, event: Event, target: str, what: str) -> Iterator[tuple[str, str]]:
        at, key = event["at"], f"{what} {event['actor']} {target}"
        self._raised = {raised: when for raised, when in self._raised.items() if abs(at - when) < WINDOW_SECONDS}
        if key not in self._raised and len(self._raised) < MOST_IN_WINDOW:
            self._raised[key] = at
            last = len(self._raised) == MOST_IN_WINDOW
            yield target, f"{what} More within a minute are on record, but raise no alert." if last else what

    def _burst(self, event: Event) -> Iterator[tuple[str, str]]:
        at = event["at"]
        recent = [when for when in self._denials if abs(at - when) < WINDOW_SECONDS]
        self._denials = [*recent, *[at] * len(event["targets"])][-BURST_DENIALS:]
        if len(self._denials) == BURST_DENIALS and abs(at - self._last_burst) >= WINDOW_SECONDS:
            self._last_burst = at
            yield event["targets"][-1], f"A burst of denials: {BURST_DENIALS} or more within a minute."


def is_credential(path: str) -> bool:
    if not path.startswith("/"):
        return False
    found = re.search(rf"{_CREDENTIAL}$", "/".join(path.split("/")[-3:]))
    return path.startswith("/secrets/") or (found is not None and not _is_harmless(found[0]))


def _is_harmless(name: str) -> bool:
    return re.search(_HARMLESS, name) is not None and not name.startswith((".kube/", ".docker/"))
