"""Files, the audit, the network and usage."""

import re
from base64 import b64decode

import pytest
from playwright.sync_api import expect

from console.conftest import MARKUP, agree, press

PIXEL = b64decode("iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg==")
SVG = '<svg xmlns="http://www.w3.org/2000/svg" width="7" height="7"><script>top.pwned=1</script></svg>'


def test_files_as_they_were_at_a_step(visit, ws):
    ws.fs.write_text("src/old.txt", "then")
    ws.run("rm src/old.txt; echo now > src/new.txt")
    page = visit(ws.name)
    page.locator(".step").last.click()
    expect(page.locator(".subject")).to_be_visible()
    page.get_by_role("link", name="Files at this step").click()
    page.get_by_role("link", name="src/").click()
    page.get_by_role("link", name="old.txt").click()
    expect(page.locator(".code")).to_have_text("1then")
    expect(page.locator("optgroup option")).to_have_count(2)
    page.get_by_label("As of").select_option(label="Now")
    press(page, "Show")
    expect(page.get_by_role("alert")).to_contain_text("No such file")
    page.get_by_role("link", name="src", exact=True).click()
    expect(page.locator("[data-row]")).to_have_text(["new.txt"])


@pytest.mark.parametrize(
    ("name", "content", "shown_name", "shown"),
    [
        (f"{MARKUP}.html", MARKUP.encode(), None, MARKUP),
        ("50% & #1?=+.txt", b"\xef\xbb\xbfone\r\ntwo", None, "^1one2two$"),
        ("日本語 🙂.txt", "wide ü".encode("utf-16"), None, "^1wide ü$"),
        (b"caf\xe9\n", b"latin", "caf\\xe9\\n", "latin"),
        ("empty", b"", None, "This file is empty"),
        ("fake.png", b"\0\1\2", None, "This file is binary"),
        ("long", b"x" * 300_000, None, "Only the start is shown"),
    ],
    ids=["markup", "bom", "utf-16", "bytes", "empty", "binary", "long"],
)
def test_any_file_has_a_preview_or_a_reason_and_downloads_whole(visit, ws, name, content, shown_name, shown):
    ws.fs.write_bytes(name, content)
    page = visit(f"{ws.name}/files")
    page.get_by_role("link", name=shown_name or name, exact=True).click()
    page.reload()  # the name survives the address
    expect(page.locator(".file-top ~ *").last).to_have_text(re.compile(shown if "^" in shown else re.escape(shown)))
    with page.expect_download() as saved:
        press(page, "Download")
    assert saved.value.path().read_bytes() == content


def test_images_are_shown_and_never_run(visit, ws):
    ws.fs.write_bytes("dot.png", PIXEL)
    ws.fs.write_text("drawing.svg", SVG)
    ws.fs.symlink("../workspace/dot.png", "link")
    page = visit(f"{ws.name}/files?path=/workspace/link")
    page.get_by_role("link", name="../workspace/dot.png").click()
    expect(page.get_by_alt_text("dot.png")).to_have_js_property("naturalWidth", 1)
    page.get_by_role("link", name="/workspace", exact=True).click()
    page.get_by_role("link", name="drawing.svg").click()
    expect(page.get_by_alt_text("drawing.svg")).to_have_js_property("naturalWidth", 7)
    expect(page.locator(".code")).to_contain_text("<script>")


def test_the_audit_has_pages_alerts_and_a_verdict(visit, ws, server):
    ws.run("touch $(seq 120)")
    page = visit(f"{ws.name}/audit?only=alerts")
    expect(page.get_by_text("There are no alerts.")).to_be_visible()
    ws.fs.write_text(f"{MARKUP}.env", "KEY=1")
    ws.run("cat ./*.env")
    press(page, "Refresh")
    expect(page.locator("tbody tr").first).to_contain_text(MARKUP)
    page.get_by_role("link", name="All", exact=True).click()
    press(page, "Show older records")
    total = len(ws.audit.records())
    expect(page.locator("tbody td:first-child")).to_have_text([str(seq) for seq in range(total, 0, -1)])
    press(page, "Verify the log")
    expect(page.get_by_text(f"The chain of {total} records is intact.")).to_be_visible()

    log = server.home / f"audit/{ws.name}.jsonl"
    log.write_bytes(log.read_bytes().replace(b"agent-7", b"agent-8", 1))
    press(page, "Verify the log")
    expect(page.get_by_text("The log is not as it was written.")).to_be_visible()


def test_each_denied_host_can_be_allowed(visit, ws, server):
    """Nothing is sent: the names are refused before they are looked up, and are not asked for again."""
    ws.egress.set(allow=["kept.example.com"], deny=["*.barred.example.com", "other.example.com"])
    ws.run("curl https://api.example.com/a; curl https://api.example.com/b; curl http://x.barred.example.com:8080/")
    page = visit(f"{ws.name}/network")
    expect(page.locator("tbody tr")).to_contain_text(["x.barred.example.com:8080", "2 times"])
    press(page, "Allow api.example.com:443")
    agree(page, "Allow")
    expect(page.locator("tbody tr").last).to_contain_text("in the rules now")
    press(page, "Allow x.barred.example.com:8080")
    expect(page.get_by_role("dialog")).to_contain_text("takes *.barred.example.com off the deny list")
    agree(page, "Allow")
    expect(page.get_by_text("in the rules now")).to_have_count(2)
    press(page, "Remove kept.example.com")
    agree(page, "Remove")
    expect(page.get_by_text("kept.example.com")).to_have_count(0)
    press(page, "Add a rule")
    agree(page, "Allow", "https://example.com/")
    expect(page.get_by_role("dialog")).to_contain_text("no scheme or path")
    agree(page, "Allow", "10.0.0.0/8")
    expect(page.get_by_role("dialog")).to_contain_text("only the server's admin token")
    rules = ws.egress.get()
    assert (rules.allow, rules.deny) == (("api.example.com:443", "x.barred.example.com:8080"), ("other.example.com",))


def test_an_agents_token_sees_the_hosts_and_cannot_allow_them(visit, ws, server):
    ws.run("curl https://api.example.com/")
    page = visit(f"{ws.name}/network", server.new_token(workspace=ws.name))
    expect(page.get_by_role("button", name="Allow api.example.com:443")).to_be_disabled()
    expect(page.get_by_text("The network is closed")).to_be_visible()


def test_the_chart_sets_container_time_against_lifetime(visit, ws):
    ws.run("echo cheap")
    page = visit(f"{ws.name}/usage")
    expect(page.get_by_text("It has never needed a container.")).to_be_visible()
    ws.run("sleep 0.2", backend="container")
    with page.expect_response("**/usage") as answer:
        page.reload()
    expect(page.get_by_text("It held a container for")).to_be_visible()
    lifetime, container = (page.locator(".wide .bar").nth(index).bounding_box()["width"] for index in (0, 1))
    usage = answer.value.json()
    assert container / lifetime == pytest.approx(usage["container_seconds"] / usage["lifetime_seconds"], abs=0.01)
    expect(page.locator(".bars").last.locator("dd")).to_have_text(["1 run", "1 run"])
