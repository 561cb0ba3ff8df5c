"""The agent's own git, in the shell isolate, against a real `git http-backend`."""

import base64
import itertools
import random
import threading

import pytest

import workstead
from git.server import served_repository
from workstead.backends import Shell


@pytest.fixture
def ws():
    with workstead.open("acme/test", backends=[Shell()]) as workspace:
        workspace.egress.set(allow=["127.0.0.2"])
        yield workspace


@pytest.fixture
def remote(tmp_path, certificates):
    with served_repository(tmp_path, certificates.server) as state:
        yield state


def succeed(ws, script):
    result = ws.run(f"set -e; {script}")
    assert (result.backend, result.exit_code) == ("shell", 0), result.stderr
    return result.stdout


def pushes(remote):
    return sum(path.endswith("/git-receive-pack") for path in remote.requests)


def test_clone_pull_and_push(ws, remote, tmp_path):
    assert succeed(ws, f"git clone {remote.url}; cd shop; git log --format=%s; tail -1 link") == "two\none\nmore\n"
    remote.shell("echo theirs > new; git add new; git commit -qm three; git push -q origin main")
    assert succeed(ws, "cd shop; git fetch; git status -sb") == "## main...origin/main [behind 1]\n"
    assert succeed(ws, "git -C shop pull -q; cat shop/new") == "theirs\n"
    ws.fs.write_bytes("shop/large", random.Random(0).randbytes(3 << 20))
    script = "cd shop; git switch -qc fix; git add .; git commit -qm four; git push -qu origin fix; git status -sb"
    assert succeed(ws, script) == "## fix...origin/fix\n"
    theirs = remote.shell(f"cd {remote.bare}; git fsck --strict; git rev-parse fix")
    assert theirs == succeed(ws, "git -C shop rev-parse HEAD")
    assert succeed(ws, f"git clone --depth 1 -b fix {remote.url} again; git -C again log --format=%s") == "four\n"
    ws.fs.export_to(tmp_path / "clone", "again")
    assert remote.shell(f"cd {tmp_path}/clone; git fsck --strict; git status --short") == ""


def test_a_pull_that_cannot_fast_forward_keeps_what_it_fetched(ws, remote):
    succeed(ws, f"git clone {remote.url}; cd shop; git commit --allow-empty -m ours")
    remote.shell("git commit -q --allow-empty -m theirs; git push -q origin main")
    assert "diverged" in ws.run("git -C shop pull").stderr
    assert succeed(ws, "git -C shop status -sb") == "## main...origin/main [ahead 1, behind 1]\n"


def test_a_refusal_says_why(ws, remote):
    ws.egress.set(allow=[])
    result = ws.run(f"git clone {remote.url}")
    assert (result.exit_code, remote.requests, ws.fs.listdir()) == (128, [], [])
    assert "refused" in result.stderr and any(remote.address in notice for notice in result.notices)


def test_a_placeholder_in_the_url_serves_from_then_on(ws, remote, home):
    remote.password = "the-real-token"
    ws.secrets.grant("TOKEN", remote.password, hosts=[remote.address])
    assert "user:$TOKEN@" in ws.run(f"git clone {remote.url}").stderr
    succeed(ws, f"git clone {remote.url.replace('://', '://me:$TOKEN@')}")
    succeed(ws, "cd shop; git commit --allow-empty -m ours; git push")
    assert remote.shell(f"git -C {remote.bare} log -1 --format=%s") == "ours\n"
    ws.secrets.revoke("TOKEN")
    assert ws.run("git -C shop fetch").exit_code == 128
    ws.close()
    assert not any(b"the-real-token" in path.read_bytes() for path in home.rglob("*") if path.is_file())


@pytest.mark.parametrize(("scope", "exit_code"), [("", 0), ("https://{}/.", 0), ("https://{}/other.git.", 128)])
def test_a_placeholder_in_an_extra_header(ws, remote, scope, exit_code):
    remote.password = "the-real-token"
    ws.secrets.grant("LOGIN", base64.b64encode(b"me:the-real-token").decode(), hosts=[remote.address])
    setting = f"http.{scope.format(remote.address)}extraHeader=Authorization: Basic $LOGIN"
    assert ws.run(f'git -c "{setting}" clone {remote.url}').exit_code == exit_code


def test_a_setting_that_is_not_honoured_gets_a_notice(ws, remote, serve):
    proxy = serve()
    result = ws.run(f"git -c http.proxy={proxy.url} clone {remote.url}")
    assert (result.exit_code, proxy.connections) == (0, 0)
    assert any("http.proxy" in notice for notice in result.notices)


def test_a_repository_that_has_moved(ws, remote, serve):
    old = serve(lambda request: request.reply("", 301, {"Location": f"https://{remote.address}{request.path}"}))
    succeed(ws, f"git clone {old.url}/shop.git; cd shop; git commit --allow-empty -m ours; git push")
    assert (pushes(remote), {request.method for request in old.seen}) == (1, {"GET"})
    ws.egress.set(allow=[old.address])
    assert "refused" in ws.run("git -C shop fetch").stderr


def test_credentials_do_not_follow_to_another_origin(ws, serve):
    other = serve(lambda request: request.reply("", 404))
    old = serve(lambda request: request.reply("", 302, {"Location": other.url + request.path}))
    assert ws.run(f"git -c 'http.extraHeader=Private-Token: t' clone http://me:pw@{old.address}/a").exit_code == 128
    sent = [[name in server.seen[0].headers for name in ("Authorization", "Private-Token")] for server in (old, other)]
    assert sent == [[True, True], [False, False]]


def test_a_push_is_not_repeated_after_a_conflict(ws, remote):
    succeed(ws, f"git clone {remote.url}")
    remote.on_request = lambda: ws.fs.write_text("shop/run", f"changed {len(remote.requests)}")
    succeed(ws, "cd shop; echo ours >> run; git commit -am ours; git push --force")
    assert pushes(remote) == 1


def test_a_push_that_cannot_be_noted_has_still_succeeded(ws, remote):
    succeed(
        ws, f"git clone {remote.url}; cd shop; git commit --allow-empty -m ours; chmod a-w .git/refs/remotes/origin"
    )
    result = ws.run("git -C shop push origin main:other")
    assert (result.exit_code, pushes(remote)) == (0, 1)
    assert any("The push succeeded" in notice for notice in result.notices)


def test_a_run_ends_while_the_remote_hangs(ws, remote):
    reached, released = threading.Event(), threading.Event()
    remote.on_request = lambda: (reached.set(), released.wait())
    run = ws.runtime.exec(f"git clone {remote.url}", timeout=None)
    assert reached.wait(60)
    run.kill()
    assert (run.result().status, ws.fs.listdir()) == ("cancelled", [])
    released.set()


def line(data):
    return b"%04x%s" % (len(data) + 4, data)


def serving(pieces):
    """A remote with one branch, which answers a fetch with these."""

    def respond(request):
        if request.command == "POST":
            kind = {"Content-Type": "application/x-git-upload-pack-result"}
            request.stream(itertools.chain([line(b"NAK\n")], pieces), kind)
        else:
            branch = line(b"1" * 40 + b" refs/heads/main\0side-band-64k\n")
            kind = {"Content-Type": "application/x-git-upload-pack-advertisement"}
            request.reply(line(b"# service=git-upload-pack\n") + b"0000" + branch + b"0000", headers=kind)

    return respond


@pytest.mark.parametrize(
    ("pieces", "cause"),
    [
        (itertools.repeat(line(b"\1" + bytes(60_000))), "limit of 1,000,000 bytes"),
        (itertools.repeat(line(b"\2" + bytes(60_000))), "besides its pack"),
        ([line(b"\1PACK\0\0\0\2\xff\xff\xff\xff"), b"0000"], "objects"),
        ([line(b"\1PACK\0\0\0\2\0\0\0\1\x31x"), b"0000"], "cut short"),
    ],
)
def test_a_remote_that_sends_too_much_or_too_little(ws, serve, home, pieces, cause):
    ws.policy.set(max_file_bytes=1_000_000)
    result = ws.run(f"git clone {serve(serving(pieces)).url}/a.git")
    assert (result.exit_code, ws.fs.listdir(), list(home.rglob("pack"))) == (128, [], [])
    assert cause in result.stderr


def test_an_object_too_large_to_hold_is_refused(ws, remote):
    remote.shell(
        "truncate -s 130M zeros; git -c core.compression=1 add zeros; git commit -qm large; git push -q origin main"
    )
    remote.shell("git rm -q zeros; git commit -qm gone; git push -q origin main")
    result = ws.run(f"git clone {remote.url}")
    assert result.exit_code == 128 and "over 128 MiB" in result.stderr and "container" in result.stderr


def test_a_web_page_is_not_a_repository(ws, origin):
    result = ws.run(f"git clone {origin.url}/page")
    assert result.exit_code == 128 and "not a repository" in result.stderr
