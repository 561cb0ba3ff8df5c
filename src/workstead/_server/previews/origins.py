"""Who may see a preview, and on which origin.

All previews share the listener's own origin, so no page may run there: it could use the cookie of the next preview
that the browser opened. A browser is sent on to the preview's own subdomain.
"""

import json
import re
from typing import NamedTuple
from urllib.parse import urlsplit

from workstead._errors import InvalidArgumentError
from workstead._server.previews.messages import PARAMETER, Answered, Asked, Fields, refused, with_credential
from workstead._server.previews.passes import Pass, Passes

_PATTERN = re.compile(r"(https?)://(\*\.)?([a-z0-9.-]+(?::[0-9]{1,5})?)/?")
_LOOPBACK = re.compile(r"(?:127\.0\.0\.1|\[::1\]|localhost)(:[0-9]{1,5})?")
_LOCAL_SUBDOMAIN = re.compile(r"([a-z0-9]+)\.localhost(:[0-9]{1,5})?")  # browsers resolve these themselves
_MOST_COOKIES = 8  # a sibling subdomain can add its own of the same name


class Admitted(NamedTuple):
    held: Pass
    origin: str
    added: Fields  # to the agent's answer


class Origins:
    def __init__(self, passes: Passes, pattern: str | None, api: str | None) -> None:
        self._passes = passes
        self.scheme, self._has_subdomains, self._host = "http", False, ""
        if pattern is not None:
            if not (found := _PATTERN.fullmatch(pattern.lower())):
                raise InvalidArgumentError("--preview-url has a scheme and a host alone, as in https://*.example.net.")
            self.scheme, self._has_subdomains = found[1], bool(found[2])
            self._host = found[3].removesuffix(":443" if self.scheme == "https" else ":80")
            if not self._has_subdomains and urlsplit(api or "").netloc.lower() in (self._host, found[3]):
                raise InvalidArgumentError(
                    "--preview-url must not be --url: agents' pages would have the API's origin."
                )

    def url_of(self, held: Pass, listener: str) -> str:
        host = f"{held.label}.{self._host}" if self._has_subdomains else self._host or listener
        return with_credential(f"{self.scheme}://{host}/", held.credential)

    def admit(self, asked: Asked) -> Admitted:
        """Raises `Answered` if the request is not for the agent's server."""
        if not (asked.target.startswith("/") and re.fullmatch(r"[\w.:\[\]-]+", asked.host, re.ASCII)):
            raise refused(400, "A preview takes a path, and a Host.")
        origin, label = f"{self.scheme}://{asked.host}", self._label_in(asked.host)
        if not asked.in_query and not asked.is_from(origin):
            raise refused(403, "Another site cannot use this preview. Open its link.")
        recognised = filter(None, map(self._passes.recognise, asked.in_query[-1:] or asked.in_cookies[:_MOST_COOKIES]))
        if not (held := next((each for each in recognised if label in (None, each.label)), None)):
            raise refused(
                403,
                "This preview has ended, or the request lacks its credential. Use the whole URL that expose() gave, "
                f"with any path before ?{PARAMETER}=.",
            )
        if asked.get("service-worker"):  # it would see the link the next time that it was opened
            raise refused(403, "A preview cannot have a service worker.")
        if asked.is_navigation and label is None:
            raise self._onward(asked, held)
        if asked.is_navigation and asked.in_query:
            raise self._entrance(asked, held)
        added = [("Cross-Origin-Resource-Policy", "same-origin")]
        if label is None:
            # Previews differ here only by cookie, which a cache does not look at.
            added += [("Content-Security-Policy", "sandbox"), ("Cache-Control", "no-store")]
        if asked.in_query:
            added.append(("Set-Cookie", self._cookie(held, in_any_frame=False)))
        return Admitted(held, origin, added)

    def _label_in(self, host: str) -> str | None:
        """None on the origin that previews share."""
        if self._has_subdomains and host.endswith(f".{self._host}"):
            return host.removesuffix(f".{self._host}")
        return found[1] if (found := _LOCAL_SUBDOMAIN.fullmatch(host)) else None

    def _onward(self, asked: Asked, held: Pass) -> Answered:
        if not (asked.in_query and (found := _LOOPBACK.fullmatch(asked.host))):
            return refused(
                403,
                "A browser needs each preview on an origin of its own. Start the server with --preview-url "
                "'https://*.DOMAIN', or reach this port as localhost through a tunnel, and open the whole link.",
            )
        there = f"{self.scheme}://{held.label}.localhost{found[1] or ''}{asked.target}"
        return Answered(303, "", ("location", with_credential(there, held.credential)))

    def _entrance(self, asked: Asked, held: Pass) -> Answered:
        """Trades the query for a cookie that no script can read.

        A page does it, and not a redirect, so that the next request is of this origin's making, whoever linked here.
        """
        target = json.dumps(asked.target).replace("<", "\\u003c")
        is_secure = self.scheme == "https" or bool(_LOCAL_SUBDOMAIN.fullmatch(asked.host))
        return Answered(
            200,
            f"<!doctype html><script>location.replace(location.origin + {target} + location.hash)</script>"
            "<noscript>A preview needs JavaScript.</noscript>",
            ("content-type", "text/html; charset=utf-8"),
            ("content-security-policy", "default-src 'none'; script-src 'unsafe-inline'"),
            ("set-cookie", self._cookie(held, in_any_frame=is_secure)),
        )

    def _cookie(self, held: Pass, *, in_any_frame: bool) -> str:
        reach = "SameSite=None; Secure; Partitioned" if in_any_frame else "SameSite=Lax"
        secure = "; Secure" * (self.scheme == "https" and not in_any_frame)
        return f"{PARAMETER}={held.credential}; Path=/; HttpOnly; {reach}{secure}"
