import pytest


@pytest.mark.parametrize("backend", ["shell", "container"])
def test_output_changes_and_exit_code(failed, backend):
    text = failed("exec", command="echo out; echo err >&2; echo > made; exit 3", backend=backend)
    assert text == f"out\n[stderr]\nerr\n[files: added made]\n[exit code 3, completed, on {backend}]"


def test_nothing_carries_over(ok):
    assert ok("exec", command="cd /tmp; export A=1").startswith("[no output]")
    assert ok("exec", command="echo $PWD-$A").startswith("/workspace-\n")


def test_a_timeout_keeps_the_output(failed):
    text = failed("exec", command="echo before; sleep 60", timeout=2, backend="container")
    assert text.startswith("before\n") and "timed out" in text and "larger timeout" in text
    assert "in the background" in text


def test_a_flood_keeps_both_ends_of_both_streams(ok):
    text = ok("exec", command="seq 200000; printf 'start%0100000dend' 0 >&2; touch f{1..50}", backend="container")
    assert text.startswith("1\n2\n") and "\n200000\n[stderr]\nstart0" in text and "0end\n" in text
    assert "file in /tmp" in text and "and 30 more" in text
    assert len(text) < 32_000 and text.count("\n") < 2_000


def test_bytes_that_are_not_text_come_back_as_valid_text(ok):
    text = ok("exec", command=r"printf '\xff'; touch $'\xfe'", backend="container")
    assert text.startswith("\ufffd\n[files: added $'\\xfe']")


def test_the_caller_can_kill_the_run(ws):
    result = ws.tools.call("exec", {"command": "sleep 60"}, _on_run=lambda run: run.kill())
    assert result.is_error and "cancelled" in result.text


def test_a_refusal_is_said_once(ws):
    ws.policy.set(hidden=[".env"])
    assert ws.tools.call("exec", {"command": "echo x > .env"}).text.count("/workspace/.env is hidden") == 1


def test_a_process_left_in_the_background_goes_on(ws):
    ws.tools.call("exec", {"command": "(until [ -e go ]; do sleep 0.01; done; echo hello > heard) &"})
    waited = ws.tools.call("exec", {"command": "touch go; until [ -s heard ]; do sleep 0.01; done", "timeout": 20})
    assert not waited.is_error
    assert ws.fs.read_text("heard") == "hello\n"


def test_a_new_folder_crowds_out_no_other_change(ws, ok):
    ws.fs.write_text("package.json", "")
    text = ok("exec", command="mkdir -p lib/a lib-b; touch lib/a/{1..30}; echo x > package.json")
    assert "[files: added lib/ with 31 paths, added lib-b, modified package.json]" in text
    assert "[files: removed lib/ with 31 paths]" in ok("exec", command="rm -r lib")
