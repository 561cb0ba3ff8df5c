"""Put secrets' values in place of their placeholders: in headers, Basic credentials and the query.

Not in a path or a body. Those are what servers store, and what is stored can be fetched again in some other form.
"""

import base64
import binascii
import re
from collections.abc import Callable
from urllib.parse import quote_from_bytes

from workstead._egress.grants import PLACEHOLDER, Grants
from workstead._egress.messages import Request

_BASIC = re.compile(rb"(basic +)(\S+)", re.IGNORECASE)


class Injection:
    """For one request, in which each secret has one value however often it appears."""

    def __init__(self, grants: Grants, request: Request, tell: Callable[[str], None]) -> None:
        """Raises `RefusalError`."""
        self._grants = grants
        self._url = request.url
        self._tell = tell
        self._values: dict[bytes, bytes | None] = {}
        self.sent: dict[bytes, bytes] = {}  # each thing that holds a value, and what the run had written there
        path, mark, query = request.url.path.partition("?")
        for placeholder in PLACEHOLDER.findall(path.encode()):
            name = grants.name_of(placeholder.decode())
            tell(f"The placeholder of {name} was left in a URL's path. Only headers and the query get a value.")
        query = self._fill(query.encode(), lambda value: quote_from_bytes(value, "").encode()).decode()
        headers = [(name, self._header(name, value)) for name, value in request.headers]
        self.request = Request(request.method, request.url._replace(path=path + mark + query), headers)

    @property
    def names(self) -> list[str]:
        return [self._grants.name_of(key.decode()) for key, value in self._values.items() if value is not None]

    def _header(self, name: bytes, text: bytes) -> bytes:
        if name.lower() == b"host":
            return text
        if name.lower() != b"authorization" or not (basic := _BASIC.fullmatch(text)) or PLACEHOLDER.search(text):
            return self._fill(text)
        try:
            credentials = base64.b64decode(basic[2], validate=True)
        except binascii.Error:
            return text
        if (filled := self._fill(credentials)) == credentials:
            return text
        self.sent[encoded := base64.b64encode(filled)] = basic[2]
        return basic[1] + encoded

    def _fill(self, text: bytes, encode: Callable[[bytes], bytes] = bytes) -> bytes:
        return PLACEHOLDER.sub(lambda match: encode(self._value(match[0]) or match[0]), text)

    def _value(self, placeholder: bytes) -> bytes | None:
        if placeholder not in self._values:
            value = self._values[placeholder] = self._grants.value_for(placeholder.decode(), self._url)
            if value is None:
                name, where = self._grants.name_of(placeholder.decode()), f"{self._url.scheme}://{self._url.authority}"
                self._tell(f"The secret {name} is not granted to {where}, which was sent only its placeholder.")
            else:
                self.sent[value] = placeholder
        return self._values[placeholder]
