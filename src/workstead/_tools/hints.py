"""Help a model to correct an edit that matched nowhere, or in too many places."""

import difflib
import heapq
import io
import json
import re
import unicodedata
from itertools import islice

from workstead._tools.content import is_utf8
from workstead._tools.limits import clipped
from workstead._tools.matching import Span, normalised

_PLACES_NAMED = 10
_LINES_PROBED = 50
_LINES_SEARCHED = 200_000
_COMPARED = 300  # bytes of a line


def why_ambiguous(data: bytes, spans: list[Span]) -> str:
    numbers = dict.fromkeys(str(data.count(b"\n", 0, start) + 1) for start, _ in spans[:_PLACES_NAMED])
    places = len(spans) if len(spans) <= _PLACES_NAMED else f"more than {_PLACES_NAMED}"
    return (
        f"old matches in {places} places, on line{'s' * (len(numbers) > 1)} {', '.join(numbers)}. "
        "Add text from around the one you mean, or pass all=true to replace every one."
    )


def why_missing(data: bytes, old: bytes) -> str:
    if not data:
        return "the file is empty. Use write."
    advice = "Read the file, and copy old from it with its indentation."
    if re.match(rb" *\d+\t", old):
        advice = "Leave out the line numbers that read adds."
    elif not old.isascii() and not is_utf8(data):
        advice = "Some of this file is not UTF-8. Choose an old that avoids the places where read shows \ufffd."
    text = normalised(data)
    lines = list(islice(filter(bytes.strip, normalised(old).split(b"\n")), _LINES_PROBED))
    # The line to show is the first that the file lacks, or if it has them all, the most distinctive.
    wanted = next((line for line in lines if line not in text), None) or max(lines, key=len, default=b"")
    number = _closest(text, wanted)
    if number is None:
        return f"old was not found. {advice}"
    numbered = islice(enumerate(io.BytesIO(text), 1), max(0, number - 3), number + 2)
    nearby = {at: clipped(line.decode(errors="replace").rstrip(), 300) for at, line in numbered}
    closest, typed = nearby[number], wanted.decode(errors="replace")
    if typed not in closest and _as_it_looks(typed) in _as_it_looks(closest):
        advice = f"The file has characters that only look like these. In JSON, its line is {json.dumps(closest)}."
    excerpt = "\n".join(f"{at:>6}\t{line}" for at, line in nearby.items())
    return f"old was not found. {advice} The closest is line {number}:\n{excerpt}"


def _as_it_looks(text: str) -> str:
    """With accents joined to their letters, every space a plain one, and nothing invisible."""
    return "".join(each for each in unicodedata.normalize("NFKC", text) if unicodedata.category(each) != "Cf")


def _closest(text: bytes, wanted: bytes) -> int | None:
    """Shared words make a shortlist, since a real comparison is too slow for every line."""
    wanted = wanted.strip()[:_COMPARED]
    if not wanted:
        return None
    if (at := text.find(wanted)) >= 0:
        return text.count(b"\n", 0, at) + 1
    word = re.compile(rb"[\w\x80-\xff]+")
    words = set(word.findall(wanted))
    lines = enumerate((line.strip()[:_COMPARED] for line in islice(io.BytesIO(text), _LINES_SEARCHED)), 1)
    shortlist = heapq.nlargest(100, lines, key=lambda entry: len(words.intersection(word.findall(entry[1]))))
    scores = {number: difflib.SequenceMatcher(None, line, wanted).ratio() for number, line in shortlist}
    best = max(scores, key=scores.__getitem__, default=None)
    return best if best and scores[best] >= 0.5 else None
