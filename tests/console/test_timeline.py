"""Steps as they happen, their diffs, and what can be done about them."""

import re

from playwright.sync_api import expect

import workstead
from archiving import send_away
from console.conftest import MARKUP, agree, press
from serving import serving


def test_a_step_shows_its_command_backend_reason_output_and_diff(visit, ws):
    ws.fs.write_text("notes.txt", "one\ntwo\n--- three\n")
    source = "python3 -c 'print(6 * 7)'; echo oops >&2; sed -i 's/two/2/; $d' notes.txt; exit 3"
    ws.run(source)
    detail = visit(ws.name).get_by_label("The chosen step")
    expect(detail.locator(".command")).to_have_text(source)
    reason = ws.runtime.route(source).reason
    expect(detail.locator("dd")).to_contain_text(["container", reason, "exit 3", "by agent-7"])
    expect(detail.get_by_label("stdout")).to_have_text("42")
    expect(detail.get_by_label("stderr")).to_contain_text("oops")
    expect(detail.locator(".code tr")).to_have_text(["11one", "2−two", "3−--- three", "2+2"])  # noqa: RUF001


def test_markup_and_unseen_characters_are_shown_as_text(visit, ws):
    ws.fs.write_text("source", f"{MARKUP}\nif admin\u202e {{\x1b[2J\n")
    ws.run('cat source; cp source "$NAME"; echo "$NAME" >&2 # ' + MARKUP, env={"NAME": f"{MARKUP}\nline"})
    ws.history.snapshot(MARKUP)
    page = visit(ws.name)
    for part in (".step .what", ".step .snapshot", ".command", "[aria-label=stdout]", "[aria-label=stderr]", ".code"):
        expect(page.locator(part).first).to_contain_text(MARKUP)
    expect(page.locator(".file summary .path")).to_have_text(f"{MARKUP}\\nline")
    expect(page.locator(".code")).to_contain_text("if admin\\u{202e} {\\e[2J")


def test_it_is_live_and_follows_a_run_to_its_end(visit, ws):
    page = visit(ws.name)
    expect(page.get_by_text("No steps yet.")).to_be_visible()
    run = ws.runtime.exec(
        'echo "$SAID"; read -r answer; echo $answer > got', stdin=workstead.PIPE, env={"SAID": MARKUP}
    )
    expect(page.locator(".step")).to_contain_text(["running"])
    expect(page.get_by_label("output so far")).to_have_text(MARKUP)
    expect(page.get_by_text("No steps yet.")).to_have_count(0)
    run.write(b"yes\n")
    expect(page.locator(".code")).to_contain_text("yes")
    expect(page.locator(".step")).to_contain_text(["changed files"])
    expect(page.locator(".step")).to_have_count(1)

    endless = ws.runtime.exec("sleep 600")
    page.get_by_role("link", name="sleep 600").click()
    press(page, "Stop")
    agree(page, "Stop")
    expect(page.get_by_label("The chosen step")).to_contain_text("cancelled")
    assert endless.result().status == "cancelled"


def test_undo_redo_and_a_conflict(visit, ws):
    ws.fs.write_text("a", "1")
    ws.run("rm a")
    page = visit(ws.name)
    press(page, "Undo")
    agree(page, "Undo")
    expect(page.locator(".subject")).to_contain_text("undo")
    assert (ws.fs.read_text("a"), ws.history.steps()[-1].actor) == ("1", "reviewer")
    press(page, "Redo")
    agree(page, "Redo")
    expect(page.locator(".step .what")).to_have_text(["redo $ rm a", "undo $ rm a", "$ rm a", "write a"])
    expect(page.locator(".step").first).to_be_focused()
    assert not ws.fs.exists("a")

    ws.fs.write_text("a", "3")
    page.locator(".step").filter(has_text="changed files").click()
    expect(page.locator(".command")).to_have_text("rm a")
    press(page, "Undo")
    expect(page.get_by_role("dialog")).to_contain_text("$ rm a")
    agree(page, "Undo")
    expect(page.get_by_role("dialog")).to_contain_text("later steps changed /workspace/a")
    assert ws.fs.read_text("a") == "3"


def test_snapshot_restore_and_fork_at_an_earlier_step(visit, ws, server, project):
    ws.fs.write_text("a", "first")
    ws.fs.write_text("a", "second")
    page = visit(f"{ws.name}/timeline?step={ws.history.steps()[0].id}")
    press(page, "Snapshot here")
    agree(page, "Take snapshot", "early")
    expect(page.locator(".step").last).to_contain_text("snapshot early")
    press(page, "Snapshot")
    agree(page, "Take snapshot", "late")
    expect(page.locator(".step").first).to_contain_text("snapshot late")
    assert [ws.history.at(label).read_text("a") for label in ("early", "late")] == ["first", "second"]

    press(page, "Fork from here")
    agree(page, "Fork", "w")
    expect(page.get_by_role("dialog")).to_contain_text("exists already")
    agree(page, "Fork", "second-try")
    expect(page.get_by_role("heading", name=f"{project}/second-try")).to_be_visible()
    assert server.http.get(f"/v1/workspaces/{project}/second-try/files/a").text == "first"

    page.go_back()
    press(page, "Restore to here")
    agree(page, "Restore")
    expect(page.locator(".subject")).to_contain_text("restore")
    assert ws.fs.read_text("a") == "first"


def test_it_works_from_the_keyboard_alone(visit, ws):
    for name in "abc":
        ws.run(f"echo {name} | tee {name}")
    page = visit()
    expect(page.locator("tbody tr")).to_have_count(1)
    for key, said in ((["j", "Enter"], "c"), (["j"], "b"), (["ArrowDown"], "a"), (["k"], "b")):
        for each in key:
            page.keyboard.press(each)
        expect(page.get_by_label("stdout")).to_have_text(said)
    ws.run("true")
    expect(page.locator(".step")).to_have_count(4)
    expect(page.locator(".step:focus")).to_contain_text("echo b")  # news takes no focus away
    page.keyboard.press("Tab")
    expect(page.get_by_role("button", name="Undo")).to_be_focused()
    page.keyboard.press("Enter")
    page.keyboard.press("Enter")
    expect(page.locator(".subject")).to_contain_text("undo")
    page.keyboard.press("2")
    expect(page.locator("[data-row]")).to_have_text(["a", "c"])
    page.keyboard.press("?")
    expect(page.get_by_role("dialog")).to_contain_text("All workspaces")
    page.keyboard.press("Escape")
    expect(page.get_by_role("dialog")).to_have_count(0)
    page.keyboard.press("w")
    expect(page.get_by_role("heading", name="Workspaces")).to_be_visible()


def test_a_long_history_and_a_large_step_come_in_pages(visit, ws):
    for number in range(60):
        ws.fs.write_text("count", str(number))
    ws.run("seq 300000 > big; head -c 9 /dev/zero > binary; for n in $(seq 110); do echo $n > f$n; done")
    page = visit(ws.name)
    expect(page.locator(".step")).to_have_count(50)
    press(page, "Show older steps")
    expect(page.locator(".step")).to_have_count(61)
    expect(page.get_by_role("heading", name="Changes")).to_contain_text("112 paths")
    press(page, "Show more changes")
    expect(page.locator(".file")).to_have_count(112)
    expect(page.locator(".file").nth(1)).to_contain_text("It is binary")
    page.locator(".file summary").first.click()
    expect(page.locator(".file").first).to_contain_text("Only the start is shown")


def test_a_reading_token_is_told_why_it_cannot_undo(visit, ws, server):
    ws.fs.write_text("a", "1")
    page = visit(ws.name, server.new_token(workspace=ws.name, read_only=True))
    expect(page.get_by_role("button", name="Undo")).to_be_disabled()
    page.get_by_role("button", name="Undo").press("Enter")
    expect(page.get_by_text("This token can only read.")).to_be_visible()
    expect(page.locator(".code")).to_contain_text("1")


def test_an_archived_workspace_stays_away_until_it_is_asked_for(visit, home, tmp_path):
    with workstead.open("acme/test") as ws:
        ws.fs.write_text("a", "1")
    (shelf := tmp_path / "shelf").mkdir()
    send_away(shelf)
    with serving(home) as server:
        page = visit("", server.token, server)
        expect(page.locator("tbody td")).to_contain_text(["acme/test", "archived", "1 B", re.compile("now|ago")])
        page.get_by_role("link", name="acme/test").click()
        press(page, "Bring it back")
        expect(page.locator(".file")).to_contain_text("added")
