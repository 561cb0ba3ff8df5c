import json
import os
import re
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from integrations.scripted_api import ScriptedApi

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.mark.parametrize(
    ("backend", "expected"),
    [
        ("shell", ["2 /checkout 500", "It ran on shell", "After undo: ['access.log']. Container time: 0.0 s."]),
        ("javascript", ["1.json 3570", "It returned {'total': 4120}"]),
        ("container", ["168 primes", "It ran on container, and added /workspace/primes.db", "refused example.com"]),
    ],
)
def test_each_backends_example(tmp_path, home, backend, expected):
    script = EXAMPLES / f"{backend}_backend.py"
    done = subprocess.run([sys.executable, script], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert [text for text in expected if text not in done.stdout] == []
    assert not home.exists()


@pytest.fixture
def example(tmp_path):
    def run(name, *arguments, typed="", api=None, exit_code=0):
        env = {name: value for name, value in os.environ.items() if not name.endswith("_API_KEY")}
        if api:
            env |= {"OPENAI_BASE_URL": f"{api.url}/v1", "OPENAI_API_KEY": "unused"}
        command = [sys.executable, EXAMPLES / f"{name}.py", *arguments]
        done = subprocess.run(command, cwd=tmp_path, env=env, input=typed, capture_output=True, text=True)
        assert done.returncode == exit_code, done.stdout + done.stderr
        assert "Traceback" not in done.stderr
        if not exit_code:
            assert done.stdout.startswith("Model: scripted. No real model runs") == ("--model" not in arguments)
        return done.stderr if exit_code else done.stdout

    return run


def test_triage_reproduces_fixes_and_verifies(example, home):
    printed = example("bug_triage")

    assert re.findall(r"unittest\n +\[exit code (\d)", printed) == ["1", "0"]
    assert "\n+    return subtotal if subtotal >= 50 else" in printed
    assert "\n+++ b/test_report.py" in printed
    assert "The tests pass with this patch." in printed
    assert not home.exists()


def test_the_recipe_card_is_a_pdf_of_the_page_ends_in_a_link_and_another_host_is_refused(tmp_path):
    command, printed = [sys.executable, EXAMPLES / "recipe_card.py"], ""
    with subprocess.Popen(command, cwd=tmp_path, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as running:
        while not (line := next(running.stdout)).startswith("Link, until you press Enter"):
            printed += line
        served = httpx.get(link := line.split()[-1], trust_env=False)
        assert (running.communicate("\n")[0], running.returncode) == ("", 0)
    assert printed.startswith("Model: scripted")
    assert served.content == (tmp_path / "out/card.pdf").read_bytes()
    with pytest.raises(httpx.ConnectError):
        httpx.get(link, trust_env=False)

    requests = re.findall(r"^Network: (\w+) +GET http://([\d.]+):", printed, re.MULTILINE)
    assert requests == [("ok", "127.0.0.2"), ("denied", "127.0.0.3")]
    card = subprocess.check_output(["pdftotext", tmp_path / "out/card.pdf", "-"], text=True)
    assert card.count("\f") == 1  # one page
    for words in ("Crêpes with lemon and sugar", "¼ tsp salt", "fold into quarters"):
        assert words in " ".join(card.split())


def test_the_chat_agents_workspace_is_there_after_a_restart(example):
    first = example("chat", typed="Who am I?\nI am Zoë\n\nI like \x1b[2J tea")
    assert "holds: nothing yet" in first
    assert "I have no notes yet." in first

    second = example("chat", typed="Who am I?\n")
    assert "holds: NOTES.md" in second
    assert "My notes say:\n- I am Zoë\n- I like " in second
    assert "\x1b" not in second


def test_the_analysis_follows_its_data_and_ends_in_a_chart(example, tmp_path):
    assert "West grew fastest: +106%" in example("data_analysis")
    sample = (tmp_path / "out/chart.png").read_bytes()

    rows = "\ufeffday,city,sold\r\n2026-01-01,Köln,4\r\n2026-01-02,Oslo,5\r\n2026-02-01,Köln,6\r\n2026-02-01,Oslo,6"
    (tmp_path / "own.csv").write_bytes(rows.encode())
    assert "Köln grew fastest: +50%" in example("data_analysis", "--data", "own.csv")
    assert sample != (tmp_path / "out/chart.png").read_bytes()
    assert sample.startswith(b"\x89PNG")


def test_the_scripted_model_stops_at_a_result_that_it_did_not_expect(example):
    said = example("bug_triage", "--test", "true", exit_code=1)
    assert "expected a failure with 0 images that matches '55 != 50' from exec" in said


@pytest.mark.parametrize("provider", ["openai-chat", "openai-responses"])
def test_a_model_named_on_the_command_line_is_called_through_its_api(example, provider, tmp_path):
    cells = [
        "lines = len(open('data.csv').readlines())\nlines * 1000",
        "lines / 0",
        "import matplotlib.pyplot as plt\nplt.plot([0, lines])\nplt.savefig('chart.png')",
    ]
    with ScriptedApi([[("exec", {"command": cell, "backend": "kernel"})] for cell in cells]) as api:
        printed = example("data_analysis", "--model", f"{provider}:my-model", "--question", "Why?", api=api)

    assert printed.startswith(f"Model: {provider}:my-model\n")
    assert {request["model"] for request in api.requests} == {"my-model"}
    sent = [json.dumps(request) for request in api.requests]
    for turn, news in enumerate(["Why?", "145000", "ZeroDivisionError", "data:image/png;base64,iVBOR"]):
        assert [news in request for request in sent].index(True) == turn
    assert (tmp_path / "out/chart.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("name", "command", "complaint"),
    [
        ("bug_triage", "true", "The agent changed nothing in repo/."),
        (
            "bug_triage",
            "git clone -q $(grep -o 'http.*' BUG_REPORT.md) repo && echo 'total = sum' >> repo/shop.py",
            "The tests fail with the agent's change.",
        ),
        ("recipe_card", "echo %PDF > other; ln -s other card.pdf", "The agent did not make card.pdf."),
    ],
    ids=["no fix", "a wrong fix", "a link"],
)
def test_a_models_word_that_it_is_done_is_checked(example, name, command, complaint, tmp_path):
    with ScriptedApi([[("exec", {"command": command})]]) as api:
        assert complaint in example(name, "--model", "openai-chat:my-model", api=api, exit_code=1)
    assert not (tmp_path / "out").exists()


def test_a_missing_key_is_named(example):
    assert "OPENAI_API_KEY" in example("chat", "--model", "openai:my-model", exit_code=1)
