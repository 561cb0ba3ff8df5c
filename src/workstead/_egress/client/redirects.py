"""Follow redirects. Each hop is a request of its own, so the rules see every one."""

from collections.abc import Generator, Iterable
from contextlib import closing

from workstead._egress.client.exchange import Client, Response
from workstead._egress.client.failures import RequestError
from workstead._egress.client.request import Request, Url

_FOR_ONE_ORIGIN = (b"authorization", b"cookie", b"host")
_FRAMING = (b"content-length", b"transfer-encoding")


def follow(
    client: Client, first: Request, most: int | None = 20, *, private: Iterable[bytes] = ()
) -> Generator[Response, None, None]:
    """Each answer in turn, open until the next is asked for. All but the last are marked `is_followed`.

    A redirect that cannot be followed is given like any other, and the error comes after it. Credentials,
    cookies and the headers named in `private` go only to the first request's origin.
    """
    request, count, withheld = first, 0, {*_FOR_ONE_ORIGIN, *map(bytes.lower, private)}
    while True:
        with closing(client.send(request)) as response:
            if not 300 <= response.status < 400 or not (location := response.header(b"location")):
                yield response
                return
            response.is_followed = True
            yield response
        if most is not None and count >= most:
            raise RequestError("redirects", f"Maximum ({most}) redirects followed")
        request, count = _next(first, request, response.status, location, withheld), count + 1


def _next(first: Request, last: Request, status: int, location: bytes, withheld: set[bytes]) -> Request:
    url = Url.parse(last.url.join(location))
    method, body, headers = last.method, last.body, first.headers
    if (status in (301, 302) and method == "POST") or (status == 303 and method != "HEAD"):
        method, body = "GET", None
    if body is None:
        headers = [header for header in headers if header[0].lower() not in _FRAMING]
    if url.origin != first.url.origin:
        headers = [header for header in headers if header[0].lower() not in withheld]
    elif url.credentials is None:
        url = url._replace(credentials=first.url.credentials)
    return Request(method, url, headers, body, first.verb)
