"""The shell isolate's curl beside the real one: the same output, exit code, files and requests."""

import gzip
import os
import re
import subprocess
import zlib
from urllib.parse import parse_qsl

import pytest

import workstead
from workstead.backends import Shell

BINARY = bytes(range(256)) * 40
FILES = {
    "a.txt": b"one & two\r\nthree=3\n",
    "blob": BINARY,
    "data.json": '\ufeff{"name": "Zoë"}\r\n'.encode(),
    "empty": b"",
    "headers": b"X-One: 1\r\n\r\nX-Two: 2",
    "format": b"%{http_code}\\n\nend\n",
}
ENCODED = {
    "/gzip": ("gzip", gzip.compress(BINARY * 100)),
    "/deflate": ("deflate", zlib.compress(BINARY)),
    "/bare": ("deflate", zlib.compress(BINARY, wbits=-15)),
    "/twice": ("deflate, gzip", gzip.compress(zlib.compress(BINARY))),
    "/damaged": ("gzip", b"this is not gzip at all"),
    "/unknown": ("rot13", b"grkg"),
}


def respond(request):
    request.date_time_string = lambda: "Thu, 01 Jan 2026 00:00:00 GMT"
    path, _, query = request.path.partition("?")
    if path[1:].isdigit():
        to = dict(parse_qsl(query)).get("to", "/landed")
        status = int(path[1:])
        request.reply(b"" if status in (204, 304) else f"status {status}\n", status, {"Location": to})
    elif path == "/loop":
        request.reply("again\n", 302, {"Location": "loop"})
    elif path in ENCODED:
        request.reply(ENCODED[path][1], headers={"Content-Encoding": ENCODED[path][0]})
    elif path == "/chunked":
        request.stream([b"first ", BINARY, b" last"])
    elif path == "/short":
        request.reply("only half", headers={"Content-Length": 18})
        request.close_connection = True
    elif path == "/flaky" and len(request.server.seen) < 2:
        request.reply("busy\n", 503)
    else:
        body = {"/binary": BINARY, "/nothing": b""}.get(path, "héllo\n")
        request.reply(body, headers={"Content-Type": "text/plain; charset=utf-8", "X-Answer": "42"})


# $U and $V are two origins.
COMMANDS = r"""
curl -s $U
curl -s ${U#http://}/no/scheme
curl -sS --url $U/binary
curl -s $U/binary | sha256sum
curl -s $U/binary > saved
curl -s $U/chunked
curl -s $U/a $V/b -- $U/c
curl -s "$U/a/./b/../c//d/..?x=../1&y#part"
curl -s "$U?only=query"
curl -s "$U/a?"
curl -s "$U/a%20b?list[]=1"
curl -sg "$U/a?x[1]={2}"
curl -s "$U/a b"
curl -s http://127.0.0.2:port/
curl -s $U/404
curl -sSf $U/404
curl -sf $U/500 -o out
curl -sfi $U/404
curl -sf $U/404 $U/ok
curl -sf $U/ok $U/404
curl -sS --fail-with-body $U/422
curl -s --fail-with-body $U/422 -o out
curl -s -f --fail-with-body $U
curl -s $U/204 -o out
curl -s $U/304
curl -s $U/nothing -o a.txt
curl -sf $U/404 -o a.txt
curl -s $U/short
curl -s $U/short -o out
curl -si $U
curl -sI $U
curl -sI -X GET $U
curl -sIL $U/302
curl -siL $U/301 -o out
curl -s -D - $U -o /dev/null
curl -sL -D heads $U/302 $U/b
curl -sf -D heads $U/404
curl -s $U/302
curl -sL "$U/302?to=../up%3Fq%3D1%23part"
curl -sL "$U/302?to=/with%20space"
curl -sL "$U/302?to=//${V#http://}/b"
curl -sSL --max-redirs 3 $U/loop
curl -sL --max-redirs 0 $U/302 -w '%{http_code} %{num_redirects}'
curl -siL --max-redirs 1 $U/loop
curl -sL $U/loop
curl -sL -d a=1 $U/301
curl -sL -d a=1 -H 'Content-Type: text/x' $U/302
curl -sL -d a=1 $U/303
curl -sL -d a=1 $U/307
curl -sL -F a=@blob $U/308
curl -sL -X POST -d a=1 $U/302
curl -sL -X PUT -d a=1 $U/302
curl -sL -X DELETE $U/303
curl -sL -T blob $U/302
curl -sL -T blob $U/303
curl -sL -u me:pw -b a=1 $U/302
curl -sL -u me:pw -H 'Cookie: a=1' -H 'X-Kept: 1' "$U/302?to=$V/b"
curl -sL -H 'Authorization: Bearer t' "$U/307?to=$V/302%3Fto%3D$U/back"
curl -sL http://me:p%40ss@${U#http://}/302
curl -sL "http://me:pw@${U#http://}/302?to=$V/b"
curl -so out $U/binary
curl -sSLfoout $U/302
curl -s -o one $U/a -o two $U/binary $U/c
curl -s -o - $U
curl -s -o no/such/out $U
curl -s --create-dirs -o new/folder/out $U
curl -s -o . $U
curl -sO "$U/path/name%20x.txt?v=1"
curl -sLO $U/302
curl -sO $U/
curl -s --output-dir into --create-dirs -O $U/a -o b $U/b
curl -s -XDELETE $U
curl -s -X POST $U
curl -s -X PATCH -d '' $U
curl -s -H 'X-A: 1' -H'X-A:2' -H 'Accept:' -H 'X-Empty;' -H 'user-agent: mine' -H 'X-Name: Zoë' $U
curl -s -H @headers $U
curl -s -H 'no colon' $U
curl -s -A agent/1 -e http://example.com/ -b 'a=1; b=2' -b c=3 $U
curl -s -A '' $U
curl -s -u 'me:p:w é' $U
curl -s -u me:pw -H 'Authorization: Other' $U
curl -s --oauth2-bearer token $U
curl -s -r 0-9 $U
curl -s -r 5 $U
curl -s -d a=1 -d 'b=2 3' --data-raw @c $U
curl -s -d @a.txt $U
curl -s -d @empty -d a=1 $U
curl -s --data-binary @blob $U
cat blob | curl -s --data-binary @- $U
cat a.txt | curl -s -d @- $U $V
curl -s -d a -H 'Content-Type:' $U
curl -s -d a -H 'Transfer-Encoding: chunked' $U
curl -s -d '{"a": 1}' -H 'Content-Type: application/json' $U
curl -s --data-urlencode 'q=a b&c/é~*' --data-urlencode '=x=y' --data-urlencode 'just this' $U
curl -s --data-urlencode n@a.txt --data-urlencode @blob --data-urlencode to=me@example.com $U
curl -s --json '{"a":' --json ' 1}' $U
curl -s --json @data.json -H 'Accept: text/x' $U
cat data.json | curl -s --json @- -X PUT $U
curl -sG -d a=1 --data-urlencode 'q=x y' "$U/find?z=0"
curl -sGI -d a=1 $U
curl -sI -d a=1 $U
curl -s -F a=1 -d b=2 $U
curl -s -F name=Zoë -F file=@a.txt -F raw=@blob -F 'inline=<a.txt' -F json=@data.json $U
curl -s -F 'f=@blob;type=image/png;filename=x.bin' -F 'j={"a": 1};type=application/json' $U
curl -s -F 'f=@a.txt;filename=x.png' -F 'g=@a.txt;filename="a;b"' -F 'h=text;filename=t.txt' -F 'i=t;filename=t' $U
curl -s -F 'q="a;\"b"' -F 'spaced= x ' -F 'n"a=' --form-string 's=@a;b' $U
cat blob | curl -s -F f=@- $U
curl -s -F a=1 -H 'Content-Type: multipart/form-data' $U
curl -s -F f=@missing $U
curl -s -T blob $U/put/here
curl -s -T ./a.txt $U/put/
curl -s -T empty $U
cat blob | curl -s -T - $U/put
curl -s -T missing $U
curl -s $U/gzip
curl -s --compressed $U/gzip $U/deflate $U/bare $U/twice $U/plain -w '%{size_download}'
curl -s --compressed $U/damaged
curl -s --compressed $U/unknown
curl -s --retry 2 $U/flaky
curl -sf --retry 2 --retry-delay 1 $U/flaky -o out
curl -s --retry 2 $U/404
curl -s -m 30 --connect-timeout 2.5 -N --http1.1 $U
curl -s -m soon $U
curl -s -o /dev/null -w '%{http_code} %{content_type} %{size_download} %{size_header}\n' $U
curl -sL -w '%{url_effective}|%{url}|%{num_redirects}|%{method}|%{scheme}|%{http_version}\t%%\x %d' $U/302
curl -s -d abc -w '%{redirect_url} %{size_upload} %{response_code} %{num_headers} %header{x-answer}' $U/302 $U
curl -sf -w '%{exitcode} %{urlnum}%{onerror} %{errormsg}%{stderr}!' $U $U/404
curl -s -o out -w '%{filename_effective}' $U
curl -s -w @format $U
curl -s
curl -s $U -H
""".strip().splitlines()


def requests_to(*servers):
    seen = []
    for server in servers:
        for request in server.seen:
            headers = [(name.lower(), value) for name, value in request.headers.items()]
            # Real curl may offer more encodings, ask before it sends, and be of another version.
            headers = [(n, v[:7] if n == "accept-encoding" else v) for n, v in headers if n != "expect"]
            text = repr((server.url, request.method, request.path, sorted(headers), request.body))
            seen.append(re.sub(r"(?<=-{24})[0-9a-f]{16}|(?<=curl/)[0-9.]+", "", text))
        server.seen.clear()
    return seen


@pytest.fixture
def ws():
    with workstead.open("acme/test", backends=[Shell()]) as workspace:
        yield workspace


@pytest.mark.parametrize("command", COMMANDS)
def test_it_does_what_real_curl_does(ws, serve, tmp_path, command):
    first, second = serve(respond), serve(respond, host="127.0.0.3")
    ws.egress.set(allow=[first.address, second.address])
    (folder := tmp_path / "real").mkdir()
    for name, content in FILES.items():
        (folder / name).write_bytes(content)
    ws.fs.import_from(folder)
    env = {"U": first.url, "V": second.url}
    real = subprocess.run(
        ["bash", "-c", command], cwd=folder, env=env | {"PATH": os.environ["PATH"]}, input=b"", capture_output=True
    )
    expected = requests_to(first, second)

    ours = ws.run(command, env=env)

    assert requests_to(first, second) == expected
    assert (ours.exit_code, ours.stdout_bytes) == (real.returncode, real.stdout), ours.stderr
    if " -sS" in command:
        assert ours.stderr_bytes == real.stderr
    ws.fs.export_to(exported := tmp_path / "ours")
    files = [{p.relative_to(top): p.is_file() and p.read_bytes() for p in top.rglob("*")} for top in (exported, folder)]
    assert files[0] == files[1]
