import os
import re
from pathlib import Path

from workstead._git.forms import FORMS

PAGE = Path(__file__).parents[2] / "docs/git.md"


def test_the_list_of_forms_is_the_tables():
    """Run this with UPDATE_DOCS=1 to write the list anew."""
    spelt = {command: re.sub(r"[=?]", "", options.replace("|", " ")) for command, options in FORMS.items()}
    table = "| Command | Options |\n| --- | --- |\n" + "".join(f"| `{c}` | `{o}` |\n" for c, o in spelt.items())
    expected = re.sub(r"(?s)(?<=<!-- forms -->\n).*(?=<!-- end -->)", table, PAGE.read_text())
    if os.environ.get("UPDATE_DOCS"):
        PAGE.write_text(expected)
    assert PAGE.read_text() == expected
