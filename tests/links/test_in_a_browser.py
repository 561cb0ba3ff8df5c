"""What an agent wrote never runs with the API's origin or credentials, nor with another preview's."""

import socket

import pytest
from playwright.sync_api import Error as BrowserError

from links.remote import Remote, at, get
from serving import bearer

PRYING = """
const tried = (what) => { try { return String(what()) } catch { return "refused" } };
fetch("API/healthz").then((answer) => answer.text()).catch(() => "refused").then((fetched) => {
  const found = [self.origin, tried(() => localStorage.token), tried(() => document.cookie), fetched];
  document.getElementById("found").textContent = found.join(" ");
});
"""
PAGES = {
    "page.html": '<p id="found">inert</p><script>SCRIPT</script>',
    "picture.svg": '<svg xmlns="http://www.w3.org/2000/svg"><text id="found">inert</text><script>//<![CDATA[SCRIPT//]]></script></svg>',  # noqa: E501
}
READ = "(url) => fetch(url, {credentials: 'include'}).then((answer) => answer.text(), () => 'refused')"


def prying(server, name):
    return PAGES[name].replace("SCRIPT", PRYING.replace("API", server.url))


def sign_in(page, server):
    """As a console at the API's origin would."""
    page.route(url := f"{server.url}/console", lambda route: route.fulfill(content_type="text/html", body="<p>"))
    page.goto(url)
    page.evaluate("(token) => { localStorage.token = token; document.cookie = `session=${token}` }", server.token)
    page.unroute(url)


def shows(page, text):
    page.get_by_text(text, exact=True).wait_for()


@pytest.mark.parametrize("name", PAGES)
def test_a_published_page_runs_with_no_origin_storage_or_network(server, project, page, name):
    sign_in(page, server)
    page.goto(Remote(server, f"{project}/w").publish(name, prying(server, name)))
    page.get_by_text("null refused refused refused").wait_for(state="attached")


def test_that_page_would_find_the_token_without_the_servers_headers(server, page):
    sign_in(page, server)
    page.route("**/bare", lambda route: route.fulfill(content_type="text/html", body=prying(server, "page.html")))
    page.goto(f"{server.url}/bare")
    page.get_by_text(f"{server.url} {server.token} session={server.token}").wait_for()


@pytest.mark.parametrize("name", ["page.txt", "page.pdf", "page.png", "page.json"])
def test_markup_under_another_name_is_not_a_page(server, project, page, name):
    page.goto(Remote(server, f"{project}/w").publish(name, prying(server, "page.html")))
    assert page.evaluate("document.getElementById('found')") is None


@pytest.mark.parametrize("name", [*PAGES, "page"])
def test_a_raw_file_is_downloaded_and_never_shown(server, project, page, name):
    (remote := Remote(server, f"{project}/w")).write(
        name, content := prying(server, name if "." in name else "page.html")
    )
    page.set_extra_http_headers(bearer(server.token))
    with page.expect_download() as download, pytest.raises(BrowserError, match="Download is starting"):
        page.goto(f"{server.url}{remote.path}/files/{name}")
    assert download.value.path().read_text() == content


@pytest.fixture(params=["by default", "with subdomains"])
def host(request, server, serve):
    if request.param == "by default":
        return server
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    return serve("--preview-port", port, "--preview-url", f"http://*.previews.test:{port}")


def test_a_dev_server_works_and_has_no_credential_of_the_apis_or_its_own(host, project, page):
    url = (remote := Remote(host, f"{project}/w")).start_site()
    sign_in(page, host)
    page.goto(at(url, "/deep/path?x=</script>") + "#part")
    shows(page, "site at /deep/path")
    assert page.url.endswith("/deep/path?x=%3C/script%3E#part")
    page.get_by_text("other").click()
    shows(page, "site at /other")
    page.go_back()
    page.reload()
    shows(page, "site at /deep/path")

    assert page.evaluate("origin") != host.url
    assert page.evaluate("[localStorage.length, document.cookie]") == [0, ""]
    assert page.evaluate(READ, f"{host.url}/healthz") == "refused"
    worker = "async () => { try { await navigator.serviceWorker.register('/w.js') } catch { return 'refused' } }"
    assert page.evaluate(worker) == "refused"
    seen = page.evaluate("JSON.stringify([document.referrer, location, performance.getEntries()])") + remote.heard()
    assert url.rpartition("~")[2] not in seen
    assert host.token not in seen


def test_one_preview_cannot_use_anothers(host, project, page):
    first, second = Remote(host, f"{project}/first"), Remote(host, f"{project}/second")
    page.goto(first.start_site("first"))
    (tab := page.context.new_page()).goto(url := second.start_site("second"))
    shows(page, "first at /")
    shows(tab, "second at /")
    theirs = tab.evaluate("origin")
    assert page.evaluate(READ, "/name") == "first"
    assert page.evaluate(READ, f"{theirs}/name?by-first") == "refused"  # though its server allows any origin
    load = """(url) => new Promise((done) => document.body.append(Object.assign(document.createElement("script"),
        {src: url, onload: () => done("loaded"), onerror: () => done("refused")})))"""
    assert page.evaluate(load, f"{theirs}/y.js") == "refused"
    dial = """(url) => new Promise((done) =>
        Object.assign(new WebSocket(url), {onopen: () => done("open"), onerror: () => done("refused")}))"""
    assert page.evaluate(dial, f"{theirs.replace('http', 'ws')}/socket?by-first") == "refused"
    assert "by-first" not in second.heard()
    page.goto(f"{page.evaluate('origin')}/?{url.partition('?')[2]}")  # the second's credential, at the first's origin
    page.get_by_text("lacks its credential").wait_for()


def test_a_preview_works_in_another_sites_frame(server, project, page):
    url = Remote(server, f"{project}/w").start_site()
    app = Remote(server, f"{project}/app").start_site("app")
    page.goto(app)
    shows(page, "app at /")
    page.evaluate("(src) => document.body.append(Object.assign(document.createElement('iframe'), {src}))", url)
    shows(page.frame_locator("iframe"), "site at /")


def test_no_page_runs_on_the_origin_that_previews_share(server, project, page):
    url = (remote := Remote(server, f"{project}/w")).start_site()
    page.goto(url.replace("127.0.0.1", "machine.test"))
    page.get_by_text("--preview-url").wait_for()
    assert remote.heard() == ""
    assert get(url).headers["content-security-policy"] == "sandbox"
