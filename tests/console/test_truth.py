"""What the timeline shows stays true: of odd steps, of other processes, and as things change beneath it."""

from playwright.sync_api import expect

import workstead
from console.conftest import agree, press
from workstead._home.layout import Layout
from workstead._home.names import Name


def test_a_value_and_a_diff_are_shown_exactly(visit, ws):
    ws.run("echo same > bom; ln -s bom link; touch tool; mkdir folder")
    ws.run(r"printf '\xef\xbb\xbfsame\n' > bom; ln -sfn tool link; chmod 755 tool; chmod 700 folder")
    ws.run("[2**64 + 1, 1.0]", backend="python")
    page = visit(ws.name)
    expect(page.get_by_label("value")).to_have_text("[ 18446744073709551617, 1.0 ]")
    page.keyboard.press("j")
    told = ["+\\u{feff}same", "was 755. It is now 700.", "symbolic link", "was 644.It is now 755."]
    expect(page.locator(".file")).to_contain_text(told)


def test_a_long_command_says_that_there_is_more(visit, ws):
    ws.run("true" + "\n" * 20 + "echo tail # " + "x" * 5000)
    page = visit(ws.name)
    expect(page.locator(".command")).to_have_text("true")
    press(page, "Show the rest of it")
    expect(page.locator(".command")).to_contain_text("echo tail")
    expect(page.get_by_text("History keeps only its first 4,096 characters.")).to_be_visible()


def test_a_run_whose_process_died_is_not_said_to_have_printed_nothing(visit, ws, server):
    ws.run("true")
    store = Layout(server.home).store(Name.parse(ws.name))
    store.running.add("orphan", None, b"make", "container")
    store.close()
    detail = visit(ws.name).get_by_label("The chosen step")
    expect(detail).to_contain_text("Whatever it printed was lost with it.")
    expect(detail).to_contain_text("ended before it did")


def test_a_run_of_another_process_is_not_said_to_have_printed_nothing_yet(visit, server, project):
    with workstead.open(f"{project}/local", home=server.home) as local:
        run = local.runtime.exec("echo said; read -r _", stdin=workstead.PIPE)
        page = visit(local.name)
        expect(page.get_by_text("Another process started it")).to_be_visible()
        expect(page.get_by_label("output so far")).to_have_count(0)
        run.write(b"\n")
        expect(page.get_by_label("stdout")).to_have_text("said")


def test_live_output_keeps_its_end_and_joins_its_pieces(visit, ws):
    source = r"printf '%0150000d\033[3' 0; read -r _; printf '1mend'; read -r _"
    run = ws.runtime.exec(source, stdin=workstead.PIPE)
    page = visit(ws.name)
    expect(page.get_by_text("Only the end is shown.")).to_be_visible()
    run.write(b"\n")
    expect(page.get_by_label("output so far")).to_contain_text("0end")
    assert len(page.get_by_label("output so far").inner_text()) == 100_000


def test_snapshots_come_and_go_as_others_take_them(visit, ws):
    ws.fs.write_text("a", "1")
    page = visit(ws.name)
    expect(page.locator(".step")).to_have_count(1)
    for label in "abcd":
        ws.history.snapshot(label)
    expect(page.locator(".snapshot")).to_have_text(["snapshot b", "snapshot c", "snapshot d", "and 1 more"])
    ws.history.delete_snapshot("c")
    expect(page.locator(".snapshot")).to_have_text(["snapshot a", "snapshot b", "snapshot d"])


def test_a_namesakes_steps_are_not_added_to_the_old_ones(visit, server, project):
    at = f"/v1/workspaces/{project}/w"

    def make(*names):
        server.http.put(at).raise_for_status()
        for name in names:
            server.http.put(f"{at}/files/{name}", content=b"1").raise_for_status()

    make("old")
    page = visit(f"{project}/w")
    expect(page.locator(".file")).to_contain_text("old")
    page.context.set_offline(True)
    server.http.delete(at).raise_for_status()
    make("a", "b")
    page.context.set_offline(False)
    expect(page.locator(".step .what")).to_have_text(["write b", "write a"])
    expect(page.locator(".subject")).to_have_text("write b")


def test_a_slow_undo_leaves_the_next_view_its_address(visit, ws):
    ws.fs.write_text("a", "1")
    page, held = visit(ws.name), []
    page.route("**/history/undo", lambda route: held.append(route))
    press(page, "Undo")
    agree(page, "Undo")
    agree(page, "Cancel")
    page.get_by_role("link", name="Usage").click()
    expect(page.get_by_text("Runs by backend")).to_be_visible()
    held[0].continue_()
    expect(page.get_by_text("Undone.")).to_be_visible()
    assert page.url.endswith("/usage")


def test_it_works_under_a_path_prefix(page, server, ws):
    def proxy(route):
        assert "/behind/" in route.request.url
        route.fulfill(response=route.fetch(url=route.request.url.replace("/behind/", "/")))

    ws.fs.write_text("a", "through")
    page.route("**/*", proxy)
    page.goto(f"{server.url}/behind/#/{ws.name}/files?path=/workspace/../../../workspace/a")
    page.get_by_label("Token").fill(server.token)
    page.keyboard.press("Enter")
    expect(page.locator(".code")).to_have_text("1through")
    page.unroute_all(behavior="wait")
