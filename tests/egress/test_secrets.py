import asyncio
import base64
import gc
import gzip
import html
import http.client
import json
import ssl
import subprocess
import sys
import threading
import weakref
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import parse_qs, quote, urlsplit

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import workstead
from egress.talking import Client, exchange, is_stored, read_head, read_to_end, read_until, send_request
from helpers import eventually
from workstead._egress.bodies import scrubbed_frames
from workstead._egress.inflate import inflated
from workstead._egress.scrub import Scrubber
from workstead._egress.trust import authority_file, container_trust

VALUE = 'the/real+"value"&more'
SEEDED = settings(max_examples=300, derandomize=True, database=None, deadline=None)


@pytest.fixture
def granted(ws, client, serve):
    """Start an HTTPS server that has been granted KEY. Returns it and the placeholder."""

    def start(*respond, value=VALUE, **options):
        server = serve(*respond, tls=True)
        ws.egress.set(allow=["127.0.0.0/24"])
        ws.secrets.grant("KEY", value, hosts=[server.address], **options)
        return server, client.env["KEY"]

    return start


def basic(text):
    return "Basic " + base64.b64encode(text.encode()).decode()


def test_the_value_goes_into_headers_basic_and_the_query_but_not_a_path_or_body(ws, client, granted, home):
    server, key = granted()
    headers = {"X-Key": f"<{key}>", "Authorization": basic(f"me:{key}")}
    assert client.request(f"{server.url}/{key}?key={key}", headers, "POST", key.encode()).text == "reached"
    (seen,) = server.seen
    assert (seen.headers["X-Key"], seen.headers["Authorization"]) == (f"<{VALUE}>", basic(f"me:{VALUE}"))
    assert parse_qs(urlsplit(seen.path).query) == {"key": [VALUE]}
    assert (urlsplit(seen.path).path, seen.body.decode()) == (f"/{key}", key) and "path" in client.notices[0]
    shown = repr([list(ws.audit.records()), ws.secrets.list(), client.notices, client.env])
    assert "real" not in shown and not is_stored(home, "the/real") and not is_stored(home, "the%2Freal")


def test_elsewhere_a_placeholder_stays_one(ws, client, granted, serve):
    _, key = granted()
    other_port, plain = serve(tls=True), serve()
    ws.secrets.grant("OTHER", "another-value", hosts=[plain.address])  # which means HTTPS
    for server in (other_port, plain):
        client.request(server.url, {"X-Key": key + client.env["OTHER"]})
        assert server.seen[0].headers["X-Key"] == key + client.env["OTHER"]
    assert "KEY is not granted to" in client.notices[0]


def test_a_grant_does_not_open_its_host(ws, client, origin):
    ws.secrets.grant("KEY", VALUE, hosts=[origin.url])
    assert client.request(origin.url, {"X-Key": client.env["KEY"]}).refusal == "denied"


def test_tls_is_ended_only_for_granted_hosts_and_an_earlier_tunnel_is_cut(ws, client, serve, certificates, home):
    server, other = serve(tls=True), serve(tls=True, host="127.0.0.3")
    ws.egress.set(allow=[server.address, other.address])
    with client.tls(server.address, server.host, certificates.authority) as earlier:
        ws.secrets.grant("KEY", VALUE, hosts=[server.host])
        assert read_to_end(earlier) == b""
    context = ssl.create_default_context(cafile=authority_file(home))
    context.verify_flags |= ssl.VERIFY_X509_STRICT
    with context.wrap_socket(client.tunnel(server.address), server_hostname=server.host) as connection:
        assert exchange(connection, "/", {"Host": server.address, "X-Key": client.env["KEY"]}).text == "reached"
        assert exchange(connection, "/", {"Host": other.address, "X-Key": client.env["KEY"]}).refusal == "denied"
    assert [seen.headers["X-Key"] for seen in server.seen] == [VALUE]
    client.tls(other.address, other.host, certificates.authority).close()


def test_the_authority_is_made_once_and_its_key_stays_private(tmp_path):
    with ThreadPoolExecutor(8) as pool:
        ((bundle, own),) = set(pool.map(container_trust, [tmp_path] * 8))
    assert own in bundle and b"PRIVATE" not in bundle
    assert [path.stat().st_mode & 0o777 for path in (tmp_path / "ca").iterdir()] == [0o600]


def test_a_dead_placeholder_is_refused_with_the_reason(ws, client, granted):
    server, key = granted(ttl=0.05)
    eventually(lambda: ws.secrets.list()[0].state == "expired")
    assert "KEY has expired" in client.request(server.url, {"X-Key": key}).text
    ws.secrets.revoke("KEY")
    assert ws.secrets.list() == [] and "KEY" not in client.env
    ws.secrets.grant("KEY", "a-later-value", hosts=[server.address])
    assert "KEY was revoked" in client.request(server.url, {"X-Key": key}).text and not server.seen
    assert [each.op for each in ws.audit.records() if each.target == "KEY"] == ["grant", "revoke", "grant"]
    with pytest.raises(workstead.NotFoundError):
        ws.secrets.revoke("UNKNOWN")


def test_another_process_has_no_value_and_can_revoke(ws, client, granted):
    server, key = granted()
    script = f"""if True:
        import workstead, talking
        ws = workstead.open({ws.name!r})
        client = talking.Client(ws)
        print(ws.secrets.list()[0].state, client.request({server.url!r}, {{"X-Key": client.env["KEY"]}}).text)
        ws.secrets.revoke("KEY")
    """
    said = subprocess.run([sys.executable, "-c", script], cwd=Path(__file__).parent, capture_output=True, text=True)
    assert said.stdout.startswith("lost") and "before a restart" in said.stdout, said.stderr
    assert "revoked" in client.request(server.url, {"X-Key": key}).text and not server.seen


def test_a_value_outlasts_reopening_but_reaches_no_fork_or_namesake(ws, granted, home):
    server, key = granted()
    with ws.fork("acme/fork") as fork:
        assert fork.secrets.list() == [] and Client(fork).request(server.url, {"X-Key": key}).refusal == "denied"
    ws.close()
    with workstead.open(ws.name) as again:
        assert Client(again).request(server.url, {"X-Key": key}).text == "reached"
    workstead.Home(home).delete(ws.name)
    with workstead.open(ws.name) as namesake:
        namesake.egress.set(allow=[server.address])
        assert Client(namesake).env == {} and Client(namesake).request(server.url, {"X-Key": key}).refusal == "denied"
    assert [seen.headers["X-Key"] for seen in server.seen] == [VALUE]


def test_a_function_gives_a_fresh_token_and_its_failure_stays_private(client, granted, caplog):
    tokens = ["bad\r\nX-Evil: 1", "second-token", "first-token"]

    def fetch():
        if not tokens:
            raise RuntimeError("the vault's password is hunter2")
        return tokens.pop()

    server, key = granted(lambda request: request.reply("first-token second-token"), value=fetch)
    answers = [client.request(server.url, {"A": key, "B": key}) for _ in range(4)]
    assert [(seen.headers["A"], seen.headers["B"]) for seen in server.seen] == [
        ("first-token", "first-token"),
        ("second-token", "second-token"),
    ]
    assert answers[1].text == f"{key} {key}" and answers[2].refusal == answers[3].refusal == "denied"
    assert "RuntimeError" in caplog.text and "hunter2" not in answers[3].text + caplog.text + repr(client.notices)


@pytest.mark.parametrize(
    ("name", "value", "options", "cause"),
    [
        *((name, VALUE, {}, "changes how commands run") for name in ("PATH", "LD_PRELOAD", "BASH_ENV", "https_proxy")),
        (VALUE, "KEY", {}, "a variable's"),
        ("KEY", VALUE + "\n", {}, "line break"),
        ("KEY", VALUE.encode(), {}, "not a string"),
        ("KEY", asyncio.sleep, {}, "async function"),
        ("KEY", VALUE, {"hosts": []}, "Name the hosts"),
        ("KEY", VALUE, {"hosts": "example.com"}, "is a list"),
        ("KEY", VALUE, {"hosts": ["*"]}, "anywhere"),
        ("KEY", VALUE, {"hosts": ["https://example.com/v1"]}, "no path"),
        ("KEY", VALUE, {"ttl": float("nan")}, "positive"),
    ],
)
def test_a_bad_grant_is_refused_without_quoting_the_value(ws, name, value, options, cause):
    with pytest.raises(workstead.InvalidArgumentError, match=cause) as caught:
        ws.secrets.grant(name, value, **{"hosts": ["example.com"], **options})
    assert "real" not in str(caught.value) and ws.secrets.list() == []


@pytest.mark.parametrize("coding", ["identity", "gzip", "deflate"])
def test_an_echo_is_scrubbed_everywhere(client, granted, coding):
    def echo(request):
        value = request.headers["X-Key"]
        forms = [value, quote(value), json.dumps(value), html.escape(value), request.path]
        body = " ".join([*forms, request.headers["Authorization"]]).encode()
        body = {"identity": bytes, "gzip": gzip.compress, "deflate": zlib.compress}[coding](body)
        request.responses = {200: (value, "")}
        request.stream((bytes([byte]) for byte in body), {"Content-Encoding": coding, "Location": request.path})

    server, key = granted(echo)
    headers = {"X-Key": key, "Authorization": basic(f"me:{key}"), "Range": "bytes=0-3", "Accept-Encoding": "br"}
    answer = client.request(f"{server.url}/?k={key}", headers)
    assert answer.text == f'{key} {key} "{key}" {key} /?k={key} {headers["Authorization"]}'
    assert (answer.reason, answer.headers["Location"], answer.headers["Content-Encoding"]) == (key, f"/?k={key}", None)
    assert (server.seen[0].headers["Range"], server.seen[0].headers["Accept-Encoding"]) == (None, "identity")


@pytest.mark.parametrize(
    ("path", "headers", "notice"),
    [
        ("/echo", {}, "held a secret's value"),
        ("/", {"Range": "bytes=2-3"}, "the whole was fetched"),
        ("/packed", {}, "was unpacked"),
        ("/", {}, None),
        ("/", {"Range": "bytes=0-"}, None),
        ("/packed", {"Accept-Encoding": "deflate, gzip"}, None),
    ],
)
def test_an_answer_is_not_altered_without_a_notice(client, granted, path, headers, notice):
    answers = {"/": ["whole"], "/echo": [VALUE], "/packed": [gzip.compress(b"a"), 200, {"Content-Encoding": "gzip"}]}
    server, _ = granted(lambda request: request.reply(*answers[request.path]))
    for _ in range(2):
        assert client.request(server.url + path, headers).status == 200
    assert [notice in each and server.address in each for each in client.notices] == [True] * bool(notice)


@pytest.mark.parametrize("method", ["GET", "HEAD"])
def test_a_host_that_is_scrubbed_offers_no_ranges(client, granted, method):
    server, _ = granted(lambda request: request.reply("whole", headers={"Accept-Ranges": "bytes"}))
    answer = client.request(server.url, method=method)
    assert (answer.status, answer.headers["Accept-Ranges"]) == (200, None)


def test_a_value_that_the_server_kept_is_scrubbed_later_too(ws, client, granted):
    server, key = granted(lambda request: request.reply(f"log: {VALUE}"))
    assert client.request(server.url).text == f"log: {key}"
    ws.secrets.revoke("KEY")
    assert client.request(server.url).text == f"log: {key}"


@pytest.mark.parametrize(
    "answer",
    [
        b"HTTP/1.1 206 OK\r\nContent-Length: 8\r\n\r\nthe/real",
        b"HTTP/1.1 200 OK\r\nContent-Encoding: br\r\nContent-Length: 8\r\n\r\nthe/real",
        b"HTTP/1.1 200 OK\r\n" + VALUE.encode() + b"\r\n\r\n",
    ],
)
def test_an_answer_that_cannot_be_checked_is_withheld(client, granted, answer, home):
    server, key = granted(lambda request: request.wfile.write(answer))
    refused = client.request(server.url, {"X-Key": key})
    assert (
        refused.status == 502 and "real" not in refused.text + repr(client.notices) and not is_stored(home, "the/real")
    )


def test_a_damaged_body_does_not_look_whole(client, granted):
    server, _ = granted(lambda request: request.reply(gzip.compress(b"abc")[:-4], headers={"Content-Encoding": "gzip"}))
    with pytest.raises(http.client.IncompleteRead):
        client.request(server.url)


def test_events_and_websocket_messages_are_not_held_back(client, granted):
    seen = threading.Event()

    def events():
        yield f"data: {VALUE} the/\n\n".encode()
        seen.wait(60)

    def respond(request):
        if not request.headers["Upgrade"]:
            return request.stream(events())
        request.wfile.write(b"HTTP/1.1 101 OK\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
        request.wfile.write(frame(0x81, f"{VALUE} the/".encode()))
        return seen.wait(60)

    server, key = granted(respond)
    for headers in ({}, {"Connection": "Upgrade", "Upgrade": "websocket"}):
        with client.connect() as connection:
            send_request(connection, server.url, {"Host": server.address, **headers})
            read_head(connection)
            assert read_until(connection, b" the/").endswith(f"{key} the/".encode())
    seen.set()


def frame(first, payload):
    return bytes([first, *([len(payload)] if len(payload) < 126 else [126, *len(payload).to_bytes(2)])]) + payload


def cut_up(data, draw):
    cuts = sorted(draw(st.lists(st.integers(0, len(data)), max_size=12)))
    return [data[start:end] for start, end in zip([0, *cuts], [*cuts, len(data)], strict=True)]


@SEEDED
@given(st.text("ab/", min_size=2, max_size=9), st.text("ab/ ", max_size=60), st.data())
def test_no_way_of_cutting_a_stream_lets_a_value_through(value, text, data):
    value, text = value.encode(), text.encode().replace(b"  ", value.encode())
    scrubber = Scrubber({value: b"#"})
    result = b"".join(map(scrubber.feed, cut_up(text, data.draw))) + scrubber.end()
    assert value not in result and (b"#" in result or result == text)


@SEEDED
@given(st.binary(max_size=9), st.binary(max_size=9), st.sampled_from([base64.b64encode, base64.urlsafe_b64encode]))
def test_a_value_is_found_inside_any_base64(before, after, encode):
    left = Scrubber({VALUE.encode(): b"#"}).whole(encoded := encode(before + VALUE.encode() + after))
    assert len(encoded) - len(left) >= len(VALUE) * 4 // 3 - 2


@SEEDED
@given(st.data())
def test_a_websocket_message_is_scrubbed_across_its_frames(data):
    *parts, last = cut_up(b"x" * 130 + VALUE.encode() + b"the/", data.draw)
    frames = [frame(not number, part) + frame(0x89, b"") for number, part in enumerate(parts)]
    stream = b"".join([*frames, frame(0x80 | (not parts), last)])
    rest = b"".join(scrubbed_frames(filter(None, cut_up(stream, data.draw)), Scrubber({VALUE.encode(): b"#"})))
    firsts, message = [], b""
    while rest:
        start, size = (4, int.from_bytes(rest[2:4])) if rest[1] == 126 else (2, rest[1])
        firsts += [rest[0]] * (rest[0] != 0x89)
        message, rest = message + rest[start : start + size], rest[start + size :]
    assert message == b"x" * 130 + b"#the/" and firsts in ([0x81], [1, *[0] * (len(firsts) - 2), 0x80])


def test_a_compressed_body_opens_in_bounded_pieces():
    sizes = [len(piece) for piece in inflated(iter([gzip.compress(bytes(1 << 24)) + gzip.compress(b"more")]))]
    assert sum(sizes) == (1 << 24) + 4 and max(sizes) <= 1 << 20


def test_deleting_a_workspace_lets_go_of_its_values():
    def value():
        return "the-real-value"

    held = weakref.ref(value)
    with workstead.open("acme/gone") as ws:
        ws.secrets.grant("TOKEN", value, hosts=["example.com"])
    del ws, value
    gc.collect()
    assert held() is not None
    workstead.Home().delete("acme/gone")
    gc.collect()
    assert held() is None
