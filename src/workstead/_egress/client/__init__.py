"""The isolates' HTTP client. It talks only to the proxy, which resolves, connects, does the TLS and applies the rules.

client = Client(passage.connect, check_alive, seconds=30)
for response in follow(client, Request("GET", Url.parse("https://example.com/"))):
    if not response.is_followed:
        data = b"".join(decoded(response))
"""

from workstead._egress.client.decoding import ACCEPTED_ENCODINGS, decoded
from workstead._egress.client.exchange import Client, Response
from workstead._egress.client.failures import RefusedError, RequestError
from workstead._egress.client.redirects import follow
from workstead._egress.client.request import Body, Header, Request, Url

__all__ = [
    "ACCEPTED_ENCODINGS",
    "Body",
    "Client",
    "Header",
    "RefusedError",
    "Request",
    "RequestError",
    "Response",
    "Url",
    "decoded",
    "follow",
]
