"""What a container has when it runs on an image."""

import urllib.request

import pytest

import workstead
from egress.servers import Handler, Server, make_certificates
from helpers import eventually, real_tree
from images.systems import USUAL_ENV, Link, busybox_files, debian_layer, images, layer, pull  # noqa: F401
from workstead.backends import Container, JavaScript, Kernel, Python, Shell


def on(*names, **options):
    backends = [[Shell(), Container(image=name, **options), Kernel(image=name, **options)] for name in names]
    return pytest.mark.parametrize("backends", backends, ids=names)


def said(ws, source, backend="container", **options):
    result = ws.run(source, backend=backend, timeout=60, **options)
    assert (result.exit_code, result.stderr) == (0, "")
    return result.stdout


@on("debian")
def test_the_image_is_the_system_around_our_own_paths(ws):
    assert said(ws, "cat /opt/app/version; cargo; /home/node/tool") == "7\ncargo\ntool\n"
    assert said(ws, "whoami; id -un 0; pwd; echo ~; find /workspace /home/agent /tmp -name theirs") == (
        "agent\nroot\n/workspace\n/home/agent\n"
    )
    assert said(ws, "getent hosts workstead").split()[0] == "127.0.0.1"
    assert said(ws, "git init -q; git commit -q --allow-empty -m one; git log --format=%an") == "agent\n"
    assert said(ws, "python -c 'import sys; print(sys.executable)'") == "/usr/bin/python3\n"
    for path in ("/etc/passwd", "/etc/new", "/opt/app/version", "/opt/new", "/root/new", "/home/new", "/bin/new"):
        assert "Read-only" in ws.run(f"echo x > {path}", backend="container").stderr


@on("busybox")
def test_only_what_is_lent_shows_of_the_host(ws):
    assert said(ws, "ls /").split() == ["bin", "dev", "etc", "home", "opt", "proc", "tmp", "workspace"]
    assert said(ws, "find /opt -path '*/site-packages/*'; command -v python3 python pip || true") == ""


@on("bare", "busybox")
def test_bash_is_lent_to_an_image_without_it(ws):
    assert said(ws, 'a=(x "世界"); echo ${#a[1]} $0; bash -c \'echo $0 $1\' one two; sh -c "echo three"') == (
        "2 bash\none two\nthree\n"
    )
    ws.fs.write_text("script", "#!/bin/bash\n[[ $1 == 'a b' ]] && echo $0\n")
    ws.fs.chmod("script", 0o755)
    assert said(ws, "./script 'a b'") == "./script\n"
    assert ws.run("absent", backend="container").stderr == "bash: line 1: absent: command not found\n"
    assert said(ws, "echo $LD_LIBRARY_PATH $0", env={"LD_LIBRARY_PATH": "/opt/lib"}) == "/opt/lib bash\n"
    assert said(ws, f"echo long #{'x' * 200_000}") == "long\n"
    assert "cannot reach artifacts" in ws.run("artifacts list", backend="container").stderr


@pytest.mark.parametrize("prefix", ["", "/oldroot", "../../../../../../../.."], ids=["absolute", "oldroot", "relative"])
@pytest.mark.parametrize("depth", ["top", "below"])
def test_the_images_links_never_lead_to_the_host(home, tmp_path, prefix, depth):
    (outside := tmp_path / "outside").mkdir()
    for name in ("passwd", "group", "gitconfig", "hosts"):
        (outside / name).write_text("host:x:7:7::/:/bin/sh\n")
    before, target = real_tree(outside), f"{prefix}{outside}"
    if depth == "top":
        links = dict.fromkeys(("/etc", "/opt", "/home", "/tmp", "/workspace", "/secrets", "/bin", "/usr"), Link(target))
    else:
        links = {f"/etc/{name}": Link(f"{target}/{name}") for name in before} | {"/etc/pip.conf": Link("pip.conf")}
        links |= dict.fromkeys(("/opt/workstead", "/home/agent", "/bin/bash", "/bin/sh", "/other"), Link(target))
    pull(home, "links", [layer(busybox_files("/tools") | links)], {"PATH": "/tools"})
    with workstead.open("links", backends=[Container(image="links")]) as ws:
        seen = said(ws, "echo x > ~/f; cat /etc/passwd /etc/group /etc/gitconfig /secrets/s", secret_files={"s": "!"})
        assert seen.startswith("agent:") and seen.endswith("!") and "host:" not in seen
        assert ws.run("cat /other/passwd /usr/passwd /opt/passwd").stdout == ""
    assert real_tree(outside) == before


def test_linked_folders_keep_their_content(home):
    files = busybox_files("/usr/bin") | {"/bin": Link("usr/bin"), "/etc": Link("usr/etc"), "/opt": Link("/var/opt")}
    files |= {"/usr/etc/release": Link("../release"), "/usr/release": "1\n", "/var/opt/app": "2\n"}
    files["/usr/etc/passwd"] = "daemon:x:1:1::/:/bin/false"
    pull(home, "moved", [layer(files)])
    with workstead.open("moved", backends=[Container(image="moved")]) as ws:
        assert said(ws, "/bin/cat /etc/release /opt/app; id -u daemon; whoami") == "1\n2\n1\nagent\n"


@pytest.mark.parametrize("image", ["debian", "bare"])
def test_toolchains_find_room(image, tmp_path):
    (tmp_path / "tools/bin").mkdir(parents=True)
    (tmp_path / "tools/bin/hello").write_text("#!/bin/sh\necho hello\n")
    (tmp_path / "tools/bin/hello").chmod(0o755)
    with workstead.open("t", backends=[Container(image=image, toolchains=[tmp_path / "tools", "/usr/include"])]) as ws:
        assert said(ws, "hello; [ -e /usr/include/stdio.h ] && [ ! -e /usr/bin/cc ]") == "hello\n"


def test_env_applies_on_every_backend():
    backends = [Shell(), JavaScript(), Python(), Container(image="debian"), Kernel(image="debian")]
    backends += [Container(id="small", image="busybox"), Container(id="host")]
    reading = {
        "shell": "echo $FLAVOUR",
        "container": "echo $FLAVOUR",
        "javascript": "console.log(process.env.FLAVOUR)",
        "python": "import os\nprint(os.environ['FLAVOUR'])",
        "kernel": "import os\nprint(os.environ['FLAVOUR'])",
    }
    with workstead.open("env", backends=backends) as ws:
        for backend, source in reading.items():
            assert said(ws, source, backend, env={"FLAVOUR": "given"}) == "given\n"
            assert said(ws, source, backend) == "debian\n"
        assert [said(ws, "echo $FLAVOUR", each) for each in ("small", "host")] == ["busybox\n", "\n"]
        ours = "echo $HOME $https_proxy"
        assert said(ws, ours) == said(ws, ours, "shell") == said(ws, ours, "host")
        assert said(ws, "echo $PATH") == said(ws, "echo $PATH", "shell")
        said(ws, "os.environ['FLAVOUR'] = 'kept'", "kernel")
        assert said(ws, reading["kernel"], "kernel") == "kept\n"


@on("debian")
def test_debian_keeps_the_isolate_except_for_its_own_programs(ws):
    ws.fs.write_text("a.txt", "one\ntwo\n")
    for source in ("ls -a", "grep -n o a.txt | sort", "sed -n 1p a.txt", "awk '{print $1}' a.txt", "find . -type f"):
        result = ws.run(source)
        assert (result.backend, result.stdout) == ("shell", said(ws, source))
    assert ws.runtime.route("git status").backend == "shell"
    assert ws.run("echo x | tee f").stdout == ws.run("echo f | xargs tee").stdout == "another tee\n"
    ws.fs.write_text("node_modules/.bin/wc", "#!/bin/sh\necho theirs\n")
    ws.fs.chmod("node_modules/.bin/wc", 0o755)
    assert ws.run("wc -l a.txt").stdout == "theirs\n"


@on("busybox")
def test_busybox_answers_for_itself(ws):
    assert ws.runtime.route("ls").reason == "the image has its own ls"
    assert ws.runtime.route("git status").reason == "the image has no git"
    assert ws.run("ls absent").stderr == "ls: absent: No such file or directory\n"


@pytest.mark.parametrize(
    ("env", "files", "reason"),
    [
        ({}, {}, "every part"),
        ({"LC_ALL": "C"}, {}, "LC_ALL"),
        ({"LANG": "en_US.UTF-8"}, {}, "LANG"),
        ({"PATH": "bin:/usr/bin"}, {}, "bin on its PATH"),
        ({"PATH": "/tmp/bin:/usr/bin"}, {}, "/tmp/bin on its PATH"),
        ({}, {"/usr/lib/locale/C.utf8/LC_CTYPE": Link("gone")}, "locale"),
    ],
)
def test_what_would_change_an_answer_goes_to_the_container(home, env, files, reason):
    with open("/usr/bin/ls", "rb") as ls:
        usual = {"/usr/bin/ls": ls.read(), "/usr/lib/locale/C.utf8/LC_CTYPE": "present"}
    pull(home, "varied", [layer(usual | files)], USUAL_ENV | env)
    with workstead.open("varied", backends=[Shell(), Container(image="varied")]) as ws:
        route = ws.runtime.route("ls")
        assert reason in route.reason and (route.backend == "shell") == (not env and not files)


@on("debian")
def test_the_kernel_is_the_images_python(ws):
    source = "import os, sys\n[sys.executable, os.path.exists('/opt/app/version')]"
    assert ws.run(source, backend="kernel").value == ["/usr/bin/python3", True]


@on("busybox")
def test_the_kernel_says_when_there_is_no_python(ws):
    result = ws.run("1", backend="kernel")
    assert result.exit_code == 127 and "its image has none" in result.stderr


@on("debian")
def test_the_proxy_adds_a_secret(ws, tmp_path, monkeypatch):
    certificates = make_certificates(tmp_path)
    monkeypatch.setenv("SSL_CERT_FILE", str(certificates.authority))
    server = Server("127.0.0.2", Handler, lambda request: request.reply("reached"), certificates.server)
    try:
        ws.egress.set(allow=[server.address])
        ws.secrets.grant("KEY", "the-real-value", hosts=[server.address])
        seen = said(ws, f'curl -fsS -H "Authorization: Bearer $KEY" {server.url}/; echo " $KEY"')
    finally:
        server.stop()
    assert seen.startswith("reached ") and "the-real-value" not in seen
    assert server.seen[0].headers["Authorization"] == "Bearer the-real-value"


@on("debian", "busybox")
def test_a_terminal(ws):
    assert ws.run("stty size; [ -t 0 ] && echo yes", pty=(30, 100)).stdout == "30 100\r\nyes\r\n"


@on("busybox")
def test_a_background_server(ws):
    ws.fs.write_text("index.html", "served")
    said(ws, "httpd -p 127.0.0.1:8000")
    eventually(lambda: ws.run("netstat -ltn | grep :8000").exit_code == 0)
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(ws.expose(8000), timeout=30) as reply:
        assert reply.read() == b"served"


@on("debian", "busybox", channel="fuse")
def test_fuse(ws):
    ws.fs.write_text("in", "through")
    assert said(ws, "cp in out; grep -c ' /workspace .*fuse' /proc/self/mountinfo") == "1\n"
    assert ws.fs.read_text("out") == "through"


@on("debian")
def test_a_template_starts_on_its_image(ws):
    said(ws, "cargo > built")
    ws.save_template("base")
    with workstead.open("acme/next", template="base") as started:
        assert said(started, "cat built; cargo; echo $FLAVOUR") == "cargo\ncargo\ndebian\n"
        assert said(started, "echo $FLAVOUR", "shell") == "debian\n"


def test_an_image_with_bash_and_no_sh(home):
    pull(home, "no-sh", [debian_layer(), layer({"/usr/bin/sh": Link("gone")})])
    with workstead.open("no-sh", backends=[Container(image="no-sh")]) as ws:
        assert said(ws, "sh -c 'echo $0'; git --version").startswith("sh\ngit version")


def test_env_that_no_process_can_have_is_an_error(home):
    pull(home, "nul", [layer({"/marker": ""})], {"BROKEN": "a\0b"})
    with (
        pytest.raises(workstead.FormatError, match="BROKEN"),
        workstead.open("n", backends=[Container(image="nul")]) as ws,
    ):
        ws.run("true")


@on("debian", "bare", isolation="gvisor")
def test_under_gvisor(ws):
    assert said(ws, "[ ! -e /usr/bin/cc ] && bash -c 'echo $HOME' > f; echo $(<f)") == "/home/agent\n"
    assert ws.fs.read_text("f") == "/home/agent\n"


def test_its_time_zone_and_its_authorities_hold(home, tmp_path):
    authority = make_certificates(tmp_path).authority
    files = {"/etc/ssl/certs/ca-certificates.crt": authority}
    pull(home, "eastern", [debian_layer(), layer(files)], USUAL_ENV | {"TZ": "JST-9"})
    with workstead.open("eastern", backends=[Shell(), Container(image="eastern")]) as ws:
        said(ws, "touch -d '2001-02-03 20:00 UTC' f")
        assert "Feb  4  2001" in ws.run("ls -l f").stdout
        assert authority.read_text() in said(ws, "cat $SSL_CERT_FILE")
