"""The console in headless Chromium, on a real server."""

import itertools

import pytest
from playwright.sync_api import expect

import workstead
from browser import browser, page  # noqa: F401
from serving import serving

MARKUP = """<img src=x onerror="window.pwned=1"><script>window.pwned=1<"""

_numbers = itertools.count()
expect.set_options(timeout=30_000)


@pytest.fixture(scope="package")
def server(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("console") / "home") as served:
        yield served


@pytest.fixture
def project():
    return f"team{next(_numbers)}"


@pytest.fixture
def ws(server, project):
    with workstead.connect(server.url, server.token) as client, client.open(f"{project}/w", actor="agent-7") as opened:
        yield opened


@pytest.fixture
def visit(page, server, project):  # noqa: F811
    """Signs in at a place. Afterwards, nothing may have run, broken the policy, or been asked of another host."""
    faults, hosts = [], set()
    page.on("pageerror", lambda error: faults.append(str(error)))
    page.on("console", lambda line: "Failed to load resource" in line.text or faults.append(line.text))
    page.on("request", lambda request: request.url.startswith("data:") or hosts.add(request.url.split("/")[2]))

    def go(place="", token=None, at=server):
        page.goto(f"{at.url}/#/{place}")
        page.get_by_label("Token").fill(token or at.new_token(name="reviewer", project=project, admin=True))
        page.keyboard.press("Enter")
        expect(page.get_by_role("button", name="Sign out")).to_be_visible()
        return page

    yield go
    assert faults == []
    assert len(hosts) <= 1
    assert page.evaluate("window.pwned") is None
    assert page.locator("main script, main img[src=x]").count() == 0


def press(page, name):  # noqa: F811
    page.locator("main").get_by_role("button", name=name, exact=True).click()


def agree(page, verb, text=None):  # noqa: F811
    dialog = page.get_by_role("dialog")
    if text is not None:
        dialog.get_by_role("textbox").fill(text)
    dialog.get_by_role("button", name=verb, exact=True).click()
