"""Calls to Workstead's own tools, for the adapters that offer them as they are."""

import base64

from helpers import descendants

from . import triage

TRIAGE = [
    ("write", {"path": "BUG_REPORT.md", "content": triage.REPORT}),
    ("exec", {"command": triage.CLONE}),
    ("exec", {"command": triage.TEST}),
    ("read", {"path": triage.BUGGY_FILE}),
    ("edit", {"path": triage.BUGGY_FILE, "edits": [{"old": triage.WRONG, "new": triage.RIGHT}]}),
    ("exec", {"command": triage.TEST}),
]
PNG_TEXT = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
PNG = base64.b64decode(PNG_TEXT)


def sleeping(seconds):
    return any(line.startswith("sleep") and str(seconds) in line for line in descendants().values())
