"""Stand-ins for a real model, which know only the samples. They let the agent examples run with no API key.

A script is a generator that yields tool calls, is sent each one's real result, and returns its answer. It builds its
next call from what it was sent, and stops the example at a result that it did not expect.
"""

import json
import re
from collections.abc import Callable, Generator
from typing import Any, NamedTuple

from pydantic_ai import AgentRunError, ModelMessage, ModelResponse, TextPart, ToolCallPart, ToolReturnPart
from pydantic_ai.models.function import AgentInfo, FunctionModel


class Seen(NamedTuple):
    text: str
    failed: bool
    images: int


Turn = Generator[tuple[str, dict[str, Any]], Seen, Any]
Script = Callable[[str], Turn]


def model_from(script: Script) -> FunctionModel:
    turn: Turn

    def respond(messages: list[ModelMessage], info: AgentInfo) -> ModelResponse:
        nonlocal turn
        last = messages[-1].parts[-1]
        try:
            if isinstance(last, ToolReturnPart):
                text = last.model_response_str(wrap_if_error=False)
                name, arguments = turn.send(Seen(text, last.outcome != "success", len(last.files)))
            else:
                turn = script(last.content)
                name, arguments = next(turn)
        except StopIteration as end:
            return ModelResponse([TextPart(end.value)])
        return ModelResponse([ToolCallPart(name, arguments)])

    return FunctionModel(respond, model_name="scripted")


def call(tool: str, expect: str = "", *, fails: bool = False, images: int = 0, **arguments: Any) -> Turn:
    """Gives the match of `expect` in the result."""
    seen = yield tool, arguments
    found = re.search(expect, seen.text)
    if not found or (seen.failed, seen.images) != (fails, images):
        wanted = f"{'a failure' if fails else 'a success'} with {images} images that matches {expect!r}"
        raise AgentRunError(f"the scripted model expected {wanted} from {tool}, and got:\n{seen.text}")
    return found


def triage(message: str) -> Turn:
    pattern = r"(?s)`(.+)` gives (\d+), and should give (\d+).*Repository: (\S+).*Tests: ([^\n]+)"
    example, wrong, right, url, tests = (yield from call("read", pattern, path="BUG_REPORT.md")).groups()
    yield from call("exec", command=f"git clone -q {url} repo")
    test = f"""from unittest import TestCase

from shop import total


class Report(TestCase):
    def test_the_reported_order(self):
        self.assertEqual({example}, {right})
"""
    yield from call("write", path="repo/test_report.py", content=test)
    yield from call("exec", f"{wrong} != {right}", fails=True, command=f"cd repo && {tests}")
    found = yield from call("exec", r"(?s)([\w/.]+):(\d+):.*( > \d+).*on shell", command="grep -n ' > ' repo/*.py")
    path, line, comparison = found.groups()
    yield from call("edit", r"\+.* >= ", path=path, edits=[{"old": comparison, "new": comparison.replace(">", ">=")}])
    count = (yield from call("exec", r"Ran (\d+) tests.*\s+OK", command=f"cd repo && {tests}"))[1]
    return f"Line {line} of {path} had > for >=. A new test gave {wrong} before the fix, and now all {count} pass."


def recipe(message: str) -> Turn:
    url = message.split()[-1]
    dish = json.loads((yield from call("exec", r'ld\+json">(.*)</script>', command=f"curl -fsS {url}"))[1])
    yield from call("exec", r"notice: .*refused", fails=True, command=f"curl -fsS -o photo.svg {dish['image']}")
    lines = [
        f"---\ntitle: {dish['name']}\nsubtitle: {dish['recipeYield']}\n---\n\n## Ingredients\n",
        *(f"- {ingredient}" for ingredient in dish["recipeIngredient"]),
        "\n## Method\n",
        *(f"{number}. {step}" for number, step in enumerate(dish["recipeInstructions"], 1)),
    ]
    yield from call("write", path="card.md", content="\n".join(lines) + "\n")
    pandoc = "pandoc card.md --css card.css --pdf-engine weasyprint -o card.pdf"
    yield from call("exec", r"(?s)added card\.pdf.*on container", command=pandoc)
    yield from call("exec", command="pdftoppm -png -r 80 -singlefile card.pdf /tmp/card")
    yield from call("read", images=1, path="/tmp/card.png")
    return f"The card for {dish['name']} is in card.pdf. It has no photo, because the photo's host is not allowed."


def chat(message: str) -> Turn:
    """Keeps a statement, and answers a question with all that it has kept."""
    listing = (yield from call("ls")).string
    notes = []
    if "NOTES.md" in listing:
        notes = re.findall(r"(?m)^ *\d+\t(.*)", (yield from call("read", path="NOTES.md")).string)
    if message.endswith("?"):
        return "\n".join(["My notes say:", *notes]) if notes else "I have no notes yet."
    yield from call("write", path="NOTES.md", content="\n".join([*notes, f"- {message}", ""]))
    return "I have noted that."


LOAD = """import csv
rows = list(csv.DictReader(open("data.csv", encoding="utf-8-sig")))
{"rows": len(rows), "columns": list(rows[0])}"""

ADD_UP = """from collections import Counter, defaultdict
monthly = defaultdict(Counter)
for row in rows:
    monthly[row[{group!r}]][row[{date!r}][:7]] += float(row[{amount!r}])
{{name: sums[max(sums)] / sums[min(sums)] - 1 for name, sums in monthly.items()}}"""

PLOT = """import matplotlib.pyplot as plt
figure, axes = plt.subplots(figsize=(8, 4.5), layout="constrained")
for name, sums in monthly.items():
    axes.plot(*zip(*sorted(sums.items())), marker="o", label=name, linewidth=3 if name == {best!r} else 1)
axes.set(title={title!r}, ylabel={label!r}, ylim=(0, None))
axes.tick_params(axis="x", rotation=45)
axes.spines[["top", "right"]].set_visible(False)
axes.legend(frameon=False, loc="lower right")
figure.savefig("chart.png", dpi=120)"""


def analysis(message: str) -> Turn:
    value = r"\[value\]\n(.*)"
    table = json.loads((yield from call("exec", value, backend="kernel", command=LOAD))[1])
    if len(table["columns"]) != 3:
        raise AgentRunError("the scripted model knows only a date, a group and an amount. Name a real one.")
    date, group, amount = table["columns"]
    cell = ADD_UP.format(date=date, group=group, amount=amount)
    growth = json.loads((yield from call("exec", value, backend="kernel", command=cell))[1])
    best = max(growth, key=growth.get)
    finding = f"{best} grew fastest: {growth[best]:+.0%} from the first month to the last"
    cell = PLOT.format(best=best, title=finding, label=f"Monthly {amount}")
    yield from call("exec", r"added chart\.png", images=1, backend="kernel", command=cell)
    return f"{finding}, in {table['rows']} rows."
