import subprocess
import sys

import pytest


@pytest.mark.parametrize(
    ("adapter", "package", "extra"),
    [
        ("deepagents", "deepagents", "deepagents"),
        ("openai_agents", "agents", "openai-agents"),
        ("pydantic_ai", "pydantic_ai", "pydantic-ai"),
    ],
)
def test_the_error_names_the_extra(adapter, package, extra):
    script = f"import sys; sys.modules[{package!r}] = None; import workstead.integrations.{adapter}"
    assert f"pip install 'workstead[{extra}]'" in last_error(script)


def test_an_applications_own_agents_module_is_not_taken_for_the_sdk(tmp_path):
    (tmp_path / "agents.py").touch()
    error = last_error("import workstead.integrations.openai_agents", cwd=tmp_path)
    assert "pip install 'workstead[openai-agents]'" in error


def last_error(script, cwd=None):
    return subprocess.run([sys.executable, "-c", script], cwd=cwd, capture_output=True, text=True).stderr.splitlines()[
        -1
    ]
