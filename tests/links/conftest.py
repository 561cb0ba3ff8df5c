import pytest

from browser import browser, page  # noqa: F401
from server.conftest import project, serve  # noqa: F401
from serving import serving


@pytest.fixture(scope="package")
def server(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("links") / "home") as served:
        yield served
