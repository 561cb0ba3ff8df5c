"""The mapping from a host's GPUs to a real container. /dev/zero and /dev/null stand in for two cards."""

import json
import os
import subprocess

import pytest
import yaml

import workstead
from workstead.backends import Container, Kernel
from workstead.backends._container.gpus import cdi, driver

ASK_DRIVER = "import ctypes; print(ctypes.CDLL('libcuda.so.1').driver_version())"
SURVEY = f'ls /dev | grep nvidia | xargs; head -c1 /dev/nvidia0 | wc -c; nvidia-smi; python3 -c "{ASK_DRIVER}"'


@pytest.fixture(autouse=True)
def host(tmp_path, monkeypatch):
    """A driver's files, and as yet nothing that tells of them."""
    host = tmp_path / "host"
    for folder in ("etc", "run", "cards", "dev", "lib", "lib32", "bin"):
        (host / folder).mkdir(parents=True)
    build = ["cc", "-shared", "-Wl,-soname,libcuda.so.1", "-xc", "-", "-o", host / "lib/libcuda.so.580.1"]
    subprocess.run(build, input=b"int driver_version(void) { return 580; }", check=True)
    (host / "lib/libcuda.so.1").symlink_to("libcuda.so.580.1")
    (host / "lib32/libcuda.so.580.1").write_bytes(b"\x7fELF\x01")
    (host / "bin/nvidia-smi").write_text("#!/bin/sh\necho cards\n")
    (host / "bin/nvidia-smi").chmod(0o755)
    monkeypatch.setattr(cdi, "FOLDERS", (host / "etc", host / "run"))
    monkeypatch.setattr(driver, "CARDS", host / "cards")
    return host


def specification(host, first="/dev/zero"):
    cards = [{"path": "/dev/nvidia0", "hostPath": first}, {"path": "/dev/nvidia1", "hostPath": "/dev/null"}]
    named = {"0": cards[:1], "1": cards[1:], "GPU-aa": cards[:1], "all": cards}
    files = ["lib32/libcuda.so.580.1", "lib/libcuda.so.580.1", "bin/nvidia-smi", "run/service/socket", "run/mps.sock"]
    return {
        "cdiVersion": "0.5.0",
        "kind": "nvidia.com/gpu",
        "devices": [{"name": name, "containerEdits": {"deviceNodes": nodes}} for name, nodes in named.items()],
        "containerEdits": {
            "env": ["NVIDIA_VISIBLE_DEVICES=void"],
            "deviceNodes": [{"path": "/dev/nvidiactl", "hostPath": "/dev/null"}],
            "hooks": [{"hookName": "createContainer", "path": "/bin/touch", "args": ["touch", f"{host}/hooked"]}],
            "mounts": [{"hostPath": f"{host}/{file}", "containerPath": f"/usr/{file}"} for file in files],
        },
    }


@pytest.fixture
def with_cdi(host):
    (host / "etc/nvidia.yaml").write_text(yaml.safe_dump(specification(host)), encoding="utf-8-sig", newline="\r\n")
    (host / "etc/other.json").write_text('{"kind": "example.com/fpga", "devices": []}')


@pytest.fixture
def with_driver_alone(host, monkeypatch):
    for address, minor, uuid in (("0000:3b:00.0", 0, "GPU-aa"), ("0000:5e:00.0", 1, "GPU-????")):
        (host / "cards" / address).mkdir()
        text = f"Model: \t\t Card\nGPU UUID: \t {uuid}\nBus Location: \t {address}\nDevice Minor: \t {minor}\n"
        (host / "cards" / address / "information").write_text(text)
    for node in ("nvidia0", "nvidia1", "nvidiactl", "nvidia-uvm"):
        (host / "dev" / node).symlink_to("/dev/zero" if node == "nvidia0" else "/dev/null")
    (host / "ld.so.conf").write_text(f"{host}/lib\n")
    # With a root of its own, ldconfig leaves the machine's files alone. The link gives both views the same paths.
    (inner := host / host.relative_to("/")).parent.mkdir(parents=True)
    inner.symlink_to("/")
    as_root = ["unshare", "--user", "--map-root-user"]
    subprocess.run([*as_root, "/sbin/ldconfig", "-X", "-r", host, "-f", "/ld.so.conf", "-C", "/cache"], check=True)
    monkeypatch.setattr(driver, "DEVICES", host / "dev")
    monkeypatch.setattr(driver, "LINKER_CACHE", host / "cache")
    monkeypatch.setenv("PATH", f"{host}/bin:{os.environ['PATH']}")


def run(source, **options):
    with workstead.open("gpu", backends=[Container(**options)]) as ws:
        return ws.run(source)


def test_none_is_visible_by_default(with_cdi):
    assert run("ls /dev /opt/workstead | grep -c -e nvidia -e gpu; env | grep -c NVIDIA").stdout == "0\n0\n"


@pytest.mark.parametrize(("gpus", "seen"), [([0], "nvidia0"), (["GPU-aa", 0], "nvidia0"), ("all", "nvidia0 nvidia1")])
def test_the_chosen_ones_come_with_their_driver(with_cdi, host, gpus, seen):
    result = run(f"{SURVEY}; echo $NVIDIA_VISIBLE_DEVICES", gpus=gpus)
    assert result.stdout.splitlines() == [f"{seen} nvidiactl", "1", "cards", "580", "void"]
    assert not (host / "hooked").exists()


@pytest.mark.parametrize(("gpus", "seen"), [([0], "nvidia0"), (["GPU-aa"], "nvidia0"), ("all", "nvidia0 nvidia1")])
def test_without_a_specification_the_driver_is_asked(with_driver_alone, gpus, seen):
    assert run(SURVEY, gpus=gpus).stdout.splitlines() == [f"nvidia-uvm {seen} nvidiactl", "1", "cards", "580"]


def test_the_generated_specification_wins(with_cdi, host):
    (host / "run/nvidia.json").write_text(json.dumps(specification(host, first="/dev/null")))
    assert run("head -c1 /dev/nvidia0 | wc -c", gpus=[0]).stdout == "0\n"


def test_the_kernel_has_them_too_and_they_are_stored(with_cdi):
    workstead.open("gpu", backends=[Kernel(gpus=[1])]).close()
    with workstead.open("gpu") as ws:
        assert ws.run(ASK_DRIVER, backend="kernel").stdout == "580\n"
        assert ws.run("import glob; sorted(glob.glob('/dev/nvidia?'))", backend="kernel").value == ["/dev/nvidia1"]


def test_the_driver_cannot_be_changed_and_other_libraries_stay_on_the_path(with_cdi):
    with workstead.open("gpu", backends=[Container(gpus=[0])]) as ws:
        assert "Read-only" in ws.run("echo > /opt/workstead/gpu/lib/libcuda.so.1").stderr
        assert ws.run("echo $LD_LIBRARY_PATH", env={"LD_LIBRARY_PATH": "/x"}).stdout == "/opt/workstead/gpu/lib:/x\n"


def test_a_machine_without_one_says_so():
    with pytest.raises(workstead.UnavailableError, match="no NVIDIA GPU"):
        run("true", gpus="all")


@pytest.mark.parametrize(
    ("damage", "gpus", "said"),
    [
        (lambda host: None, [7], "no GPU '7'. Choose gpus from: 0, 1, GPU-aa, all"),
        (lambda host: (host / "lib/libcuda.so.580.1").unlink(), [0], "libcuda.so.580.1 is missing.*cdi generate"),
        (lambda host: (host / "etc/nvidia.yaml").write_text("kind: nvidia.com/gpu\n[x"), [0], "nvidia.yaml.*not YAML"),
        (lambda host: (host / "etc/nvidia.yaml").write_text("kind: nvidia.com/gpu"), [0], "nvidia.yaml.*devices"),
        (
            lambda host: (host / "run/n.json").write_text(json.dumps(specification(host, f"{host}/bin/nvidia-smi"))),
            [0],
            "/dev/nvidia0 is missing",
        ),
    ],
)
def test_what_is_missing_is_named(with_cdi, host, damage, gpus, said):
    damage(host)
    with pytest.raises(workstead.UnavailableError, match=said) as caught:
        run("true", gpus=gpus)
    assert str(host) not in str(caught.value)


@pytest.mark.parametrize("gpus", [1, "0", [-1], [True], None, [0.5]])
def test_bad_choices_are_refused(gpus):
    with pytest.raises(workstead.InvalidArgumentError, match="gpus is"):
        Container(gpus=gpus)
