"""The page itself, its token, and the list of workspaces."""

import re

import httpx
from playwright.sync_api import expect

from helpers import folder_of
from serving import serving


def test_the_page_has_a_strict_policy_and_needs_no_token(server):
    first, second = (httpx.get(server.url, trust_env=False) for _ in range(2))
    policy = dict(each.strip().split(" ", 1) for each in first.headers["content-security-policy"].split(";"))
    assert policy["default-src"] == policy["frame-ancestors"] == policy["trusted-types"] == "'none'"
    [nonce] = re.fullmatch(r"'nonce-(.{24})'", policy["script-src"]).groups()
    assert nonce in first.text
    assert nonce not in second.text
    for name in ("index.html", "..%2Fapp.py", "missing.js"):
        assert httpx.get(f"{server.url}/console/{name}", trust_env=False).status_code in (401, 404)


def test_the_browser_enforces_it(page, server, ws):
    ws.fs.write_text("evil.js", "window.pwned = 1")
    page.goto(server.url)
    attempts = """async (url) => [
        (() => { try { document.body.innerHTML = "<b>"; } catch { return "refused"; } })(),
        await import(url).catch(() => "refused"),
    ]"""
    assert page.evaluate(attempts, ws.publish("evil.js")) == ["refused", "refused"]


def test_a_wrong_token_is_told_and_a_right_one_lasts_for_the_tab(page, server):
    page.goto(server.url)
    for wrong, told in (("wst_wrong", "does not know this token"), ("“wst_quoted”", "That is not a token")):
        page.get_by_label("Token").fill(wrong)
        page.keyboard.press("Enter")
        expect(page.get_by_role("alert")).to_contain_text(told)
    page.get_by_label("Token").fill(f" {server.token} ")
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="Workspaces")).to_be_visible()
    page.reload()
    expect(page.get_by_role("heading", name="Workspaces")).to_be_visible()
    assert (page.context.cookies(), page.evaluate("localStorage.length"), server.token in page.url) == ([], 0, False)
    page.get_by_role("button", name="Sign out").click()
    page.reload()
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()


def test_a_revoked_token_takes_everything_off_the_screen(visit, server, ws):
    ws.run("echo private")
    token = server.http.post("/v1/tokens", json={}).json()
    page = visit(ws.name, token["secret"])
    expect(page.get_by_label("stdout")).to_have_text("private")
    server.http.delete(f"/v1/tokens/{token['id']}").raise_for_status()
    expect(page.get_by_role("alert")).to_contain_text("revoked")
    expect(page.get_by_text("private")).to_have_count(0)


def test_the_list_has_state_size_and_last_use(visit, server, project):
    page = visit()
    expect(page.get_by_text("There are no workspaces that this token reaches.")).to_be_visible()
    for number in range(53):
        server.http.put(f"/v1/workspaces/{project}/w{number:02}").raise_for_status()
    server.http.put(f"/v1/workspaces/{project}/w00/files/a", content=bytes(3072)).raise_for_status()
    page.get_by_role("button", name="Refresh").click()
    rows = page.locator("tbody tr")
    expect(rows).to_have_count(50)
    expect(rows.nth(0).locator("td")).to_have_text(
        [f"{project}/w00", "open", "3 KiB", "Just now", re.compile("0 s of")]
    )
    expect(rows.nth(1)).to_contain_text("No steps")
    page.get_by_role("button", name="Show more").click()
    expect(rows).to_have_count(53)

    page.keyboard.press("/")
    page.keyboard.type("nothing")
    expect(page.get_by_text("No workspace has that in its name.")).to_be_visible()
    page.get_by_role("searchbox").fill("/W52")
    expect(rows).to_have_count(1)
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name=f"{project}/w52")).to_be_visible()
    expect(page.get_by_text("No steps yet.")).to_be_visible()


def test_a_damaged_workspace_is_named_and_hides_no_other(visit, server, project):
    server.http.put(f"/v1/workspaces/{project}/sound").raise_for_status()
    (folder := folder_of(server.home, f"{project}/broken")).mkdir()
    (folder / "workspace.db").write_bytes(b"not a database" * 500)
    rows = visit().locator("tbody tr")
    expect(rows).to_contain_text(["unreadable", "No steps"])
    assert str(server.home) not in rows.first.inner_text()


def test_what_is_missing_or_out_of_reach_says_so(visit, project):
    page = visit(f"{project}/missing")
    expect(page.get_by_role("alert")).to_contain_text("There is no workspace")
    expect(page.get_by_text("No steps yet.")).to_have_count(0)
    for tab in ("files", "audit", "network", "usage"):
        page.evaluate("place => location.hash = place", f"#/elsewhere/w/{tab}")
        expect(page.locator(".tabs [aria-current]")).to_have_text(tab.title())
        expect(page.get_by_role("alert").last).to_contain_text("This token reaches only")


def test_a_server_that_goes_away_is_not_taken_for_a_quiet_agent(visit, home):
    with serving(home) as server:
        server.http.put("/v1/workspaces/acme/w").raise_for_status()
        server.http.put("/v1/workspaces/acme/w/files/a", content=b"1").raise_for_status()
        page = visit("acme/w", server.token, server)
        expect(page.locator(".file")).to_have_count(1)
    expect(page.get_by_role("alert")).to_contain_text("cannot be reached. These steps may be out of date.")
    with serving(home, "--port", server.url.rpartition(":")[2]) as server:
        server.http.put("/v1/workspaces/acme/w/files/b", content=b"2").raise_for_status()
        expect(page.locator(".step")).to_contain_text(["write b", "write a"])
        expect(page.get_by_role("alert")).to_have_count(0)
