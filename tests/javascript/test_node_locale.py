"""The locale methods give Node's answer for en-US, or refuse."""

# The tables have one case a line.
# ruff: noqa: E501

import json
import random

import pytest

from javascript.against_node import assert_as_node


def test_numbers_and_dates(ws):
    before = """
        globalThis.numbers = [0, -0, 7, 999.9996, 1234567.891, -1234.5, 1.005, 2.5, 0.256, -0.0001, 1e21, 1.5e-7, NaN, -Infinity, 12345678n];
        globalThis.dates = ["2024-03-05T14:07:09Z", "2000-10-20T00:00:00Z", "1999-01-01T12:30:00Z", "nonsense"].map((text) => new Date(text));
    """
    table = """
        numbers.map((n) => n.toLocaleString())
        [{ maximumFractionDigits: 0 }, { maximumFractionDigits: 2 }, { minimumFractionDigits: 5 }, { useGrouping: false }].map((options) => numbers.map((n) => n.toLocaleString("en-US", options)))
        [{}, { maximumFractionDigits: 0 }].map((options) => numbers.map((n) => n.toLocaleString("en", { style: "currency", currency: "USD", ...options })))
        [{}, { minimumFractionDigits: 1 }].map((options) => numbers.map((n) => n.toLocaleString(undefined, { style: "percent", ...options })))
        [{ style: "currency" }, { minimumFractionDigits: 3, maximumFractionDigits: 1 }].map((options) => attempt(() => (1).toLocaleString([], options)).name)
        [1234.5, null, "a"].toLocaleString("en-US", { minimumFractionDigits: 2 })
        dates.map((d) => [d.toLocaleString("en-US", { timeZone: "UTC" }), d.toLocaleDateString("en-US", { timeZone: "UTC" }), d.toLocaleTimeString("en-US", { timeZone: "UTC" })])
    """
    assert_as_node(ws, table, before)


@pytest.mark.parametrize(
    "options", ["undefined", "{ numeric: true }", *(f"{{ sensitivity: '{s}' }}" for s in ("base", "accent", "case"))]
)
def test_sorting(ws, options):
    pick = random.Random(1).choices
    ascii_ = "".join(map(chr, range(32, 127)))
    alphabets = [ascii_ + "\t\n€£°«—", "aAbB019 _-.", "aAáÀâäÄåãeEéÈcCçčnñoOöøØlłŁzž", "αΑάβωΩаАбеёЁяЯz"]  # noqa: RUF001
    lists = [["".join(pick(letters, k=1 + n % 4)) for n in range(300)] for letters in alphabets]
    lists.append(["Straße", "Strasse", "strand", "Strauss", "Æsir", "Adam", "Afar", "cœur", "coffee", "", "f10", "f2"])
    assert_as_node(
        ws, [f"{json.dumps(words)}.sort((a, b) => a.localeCompare(b, undefined, {options}))" for words in lists]
    )


@pytest.mark.parametrize(
    "expression",
    [
        "(1).toLocaleString('de-DE')",
        "(1).toLocaleString('en-US', { notation: 'compact' })",
        "new Date().toLocaleString('en-US', { timeZone: 'America/New_York' })",
        "new Date().toLocaleDateString('en-US', { month: 'long' })",
        "'a'.localeCompare('b', 'sv')",
        "'I'.toLocaleLowerCase('tr')",
        "/(a)/.test('a') && RegExp.$1",
    ],
)
def test_what_would_be_answered_wrongly_is_refused(ws, expression):
    result = ws.run(f"export default {expression}", backend="javascript")
    assert result.exit_code == 1 and "not available in the JavaScript isolate" in result.stderr
