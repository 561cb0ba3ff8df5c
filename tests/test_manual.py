import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def examples(page):
    return "\n".join(re.findall(r"^```python\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL))


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.name)
def test_a_pages_python_runs_from_top_to_bottom(page, tmp_path):
    (tmp_path / "empty").mkdir()
    done = subprocess.run(
        [sys.executable, "-c", examples(page)], cwd=tmp_path / "empty", capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr


def test_every_page_is_in_the_readme_and_every_link_leads_somewhere():
    links = {page: re.findall(r"\]\(([^):#]+)(?:#[^)]*)?\)", page.read_text()) for page in PAGES}
    assert {f"docs/{page.name}" for page in PAGES[1:]} <= set(links[PAGES[0]])
    assert [link for page in PAGES for link in links[page] if not (page.parent / link).exists()] == []
