import pytest

import workstead
from helpers import container_processes, eventually, on_both_channels

FILES = {"token": "the-real-value", "key.pem": b"\xff\x00"}


def test_they_are_there_for_one_run_and_are_never_stored(ws, run, home):
    result = run("cat /secrets/token; wc -c < /secrets/key.pem; ls /secrets", secret_files=FILES)
    assert result.stdout == "the-real-value2\nkey.pem\ntoken\n"
    assert run("echo x > /secrets/token", secret_files=FILES).exit_code != 0
    assert run("ls /secrets").exit_code != 0
    ws.close()
    assert not any(b"the-real-value" in path.read_bytes() for path in home.rglob("*") if path.is_file())


@on_both_channels
def test_no_other_process_can_reach_them(ws):
    source = "sleep 100 & echo 1 > a; echo ready; until [ -e /tmp/go ]; do sleep 0.01; done"
    holder = ws.runtime.exec(source, secret_files=FILES, backend="container")
    next(iter(holder))
    other = ws.run("cat a /secrets/token /proc/*/root/secrets/token; touch /tmp/go", backend="container")
    assert other.stdout == "1\n" and holder.result().exit_code == 0
    eventually(lambda: not container_processes())


@pytest.mark.parametrize("files", [["a"], {"a/b": ""}, {"..": ""}, {"a": 1}, {"a": bytes(2 << 20)}, {"a": "\ud800"}])
def test_bad_ones_are_refused(ws, files):
    with pytest.raises(workstead.InvalidArgumentError, match="secret"):
        ws.run("true", secret_files=files)
