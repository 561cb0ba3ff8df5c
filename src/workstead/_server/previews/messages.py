"""A preview's requests and answers: where its credential is found, and what must not cross."""

import base64
import re
from collections.abc import Callable
from contextlib import suppress
from http import HTTPStatus
from urllib.parse import unquote

import h11

PARAMETER = "workstead_preview"  # in the query, and as a cookie

Fields = list[tuple[str, str]]

_OF_ONE_CONNECTION = ("connection", "keep-alive", "proxy-authorization", "proxy-connection", "te", "upgrade")


class Answered(Exception):
    """An answer of Workstead's own, in place of the agent's server's."""

    def __init__(self, status: int, text: str, *fields: tuple[str, str]) -> None:
        self.body = text.encode()
        usual = {
            "content-type": "text/plain; charset=utf-8",
            "content-length": str(len(self.body)),
            "content-security-policy": "default-src 'none'; sandbox",
            "x-content-type-options": "nosniff",
            "referrer-policy": "no-referrer",
            "cache-control": "no-store",
            "connection": "close",
        }
        headers = encoded([*(usual | dict(fields)).items()])
        self.head = h11.Response(status_code=status, reason=HTTPStatus(status).phrase.encode(), headers=headers)


def refused(status: int, why: str) -> Answered:
    return Answered(status, f"workstead: {why}\n")


class Asked:
    """The head of a request. `target` and `cookies` no longer hold the credential."""

    def __init__(self, request: h11.Request) -> None:
        self.method = request.method
        self.fields = decoded(request)
        self.target, self.in_query = _parted(request.target.decode("latin-1"))
        self.host = self.get("host").lower()
        pairs = [each.strip() for name, value in self.fields if name.lower() == "cookie" for each in value.split(";")]
        self.in_cookies = [pair.partition("=")[2] for pair in pairs if _is_ours(pair)]
        self.cookies = "; ".join(pair for pair in pairs if pair and not _is_ours(pair))

    def get(self, wanted: str) -> str:
        return next((value for name, value in self.fields if name.lower() == wanted), "")

    @property
    def is_websocket(self) -> bool:
        return self.get("upgrade").lower() == "websocket"

    @property
    def is_navigation(self) -> bool:
        """Browsers send Sec-Fetch-Mode only to secure origins."""
        if mode := self.get("sec-fetch-mode"):
            return mode == "navigate"
        return self.get("upgrade-insecure-requests") == "1" and "text/html" in self.get("accept")

    def is_from(self, origin: str) -> bool:
        """False if a browser says that a page of another origin caused it."""
        if site := self.get("sec-fetch-site"):
            return site in ("same-origin", "none")
        return self.get("origin") in ("", origin)

    def for_the_agent(self, scheme: str, is_token: Callable[[str], bool]) -> h11.Request:
        fields = [("X-Forwarded-Proto", scheme), *[("Cookie", self.cookies)] * bool(self.cookies)]
        fields += (
            [("Connection", "Upgrade"), ("Upgrade", "websocket")] if self.is_websocket else [("Connection", "close")]
        )
        for name, value in self.fields:
            match name.lower():
                case "referer":
                    value = _parted(value)[0]
                case "sec-websocket-protocol":
                    offered = (each.strip() for each in value.split(","))
                    value = ", ".join(each for each in offered if not is_token(each.removeprefix("bearer.")))
                    if not value:
                        continue
                case "authorization" if is_token(secret_in(value)):
                    continue
                case "content-length" if self.get("transfer-encoding"):
                    continue
                case other if other in (*_OF_ONE_CONNECTION, "cookie", "x-forwarded-proto") or PARAMETER in value:
                    continue  # a proxy in front may repeat the whole URL in a header of its own
            fields.append((name, value))
        return h11.Request(method=self.method, target=self.target.encode("latin-1"), headers=encoded(fields))


def secret_in(authorization: str) -> str:
    """A bearer token, or Basic's password, or its user if it has none."""
    scheme, _, secret = authorization.partition(" ")
    if scheme.lower() == "basic":
        with suppress(ValueError):
            user, _, password = base64.b64decode(secret).decode().partition(":")
            return password or user
    return secret.strip()


def for_the_visitor(
    head: h11.Response | h11.InformationalResponse, asked: Asked, origin: str, added: Fields
) -> h11.Response | h11.InformationalResponse:
    fields = [("Connection", "Upgrade"), ("Upgrade", "websocket")] if head.status_code == 101 else []
    if isinstance(head, h11.Response):
        fields += [("Connection", "close"), *added]
    for name, value in decoded(head):
        match name.lower():
            case "set-cookie" if _is_ours(value):
                continue
            case "location" if asked.in_query and _stays_within(value, origin):  # for a client that keeps no cookies
                value = with_credential(value, asked.in_query[-1])
            case other if other in (*_OF_ONE_CONNECTION, "cross-origin-resource-policy"):
                continue
        fields.append((name, value))
    return type(head)(status_code=head.status_code, reason=head.reason, headers=encoded(fields))


def with_credential(url: str, credential: str) -> str:
    url, mark, fragment = url.partition("#")
    return f"{url}{'&' if '?' in url else '?'}{PARAMETER}={credential}{mark}{fragment}"


def decoded(head: h11.Request | h11.Response | h11.InformationalResponse) -> Fields:
    return [(name.decode("latin-1"), value.decode("latin-1")) for name, value in head.headers.raw_items()]


def encoded(fields: Fields) -> list[tuple[bytes, bytes]]:
    return [(name.encode("latin-1"), value.encode("latin-1")) for name, value in fields]


def _stays_within(location: str, origin: str) -> bool:
    """Strictly, since the credential goes wherever this leads. Clients differ on backslashes and blanks."""
    if re.search(r"[^!-~]|\\", location):
        return False
    return location.startswith(f"{origin}/") or re.match(r"//|[^/?#]*:", location) is None


def _is_ours(pair: str) -> bool:
    return pair.lstrip("= \t").partition("=")[0].strip() == PARAMETER


def _parted(url: str) -> tuple[str, list[str]]:
    """The URL without credentials but otherwise byte for byte, and those credentials."""
    path, mark, query = url.partition("?")
    pairs = query.split("&")
    kept = [pair for pair in pairs if not _is_ours(pair)]
    return path + mark * bool(kept) + "&".join(kept), [
        unquote(each.partition("=")[2]) for each in pairs if _is_ours(each)
    ]
