"""Who made a commit, and when."""

import re
import time
from datetime import datetime
from typing import Literal

from workstead._fs.paths import to_bytes
from workstead._git.call import Call
from workstead._git.forms import UnsupportedError
from workstead._git.settings import Settings

_TRIMMED = " \t\n\r.,:;<>\"\\'"
_ISO = r"(19[7-9]\d|20\d\d)-\d\d-\d\d[T ]\d\d:\d\d:\d\d( ?(Z|[+-](0\d|1[0-4]):?[0-5]\d))?"


def signature(call: Call, settings: Settings, role: Literal["AUTHOR", "COMMITTER"]) -> bytes:
    """`Name <email> seconds zone`."""
    name = call.env.get(f"GIT_{role}_NAME", settings["user.name"] or "")
    email = call.env.get(f"GIT_{role}_EMAIL", settings["user.email"] or "")
    if not name.strip(_TRIMMED) or re.search(r"[<>\x00-\x1f]", name + email):
        raise UnsupportedError(f"the {role.lower()}'s name is empty, or it or the email has unusual characters")
    return to_bytes(f"{name.strip(_TRIMMED)} <{email.strip(_TRIMMED)}> {_moment(call, f'GIT_{role}_DATE')}")


def _moment(call: Call, variable: str) -> str:
    text = call.env.get(variable)
    if raw := re.fullmatch(r"@?([1-9]\d{8,9} (?!-0000)[+-](0\d|1[0-4])[0-5]\d)", text or ""):
        return raw[1]
    if (not text or not re.search(r"(Z|[+-]\d\d:?\d\d)$", text)) and call.env.get("TZ", "UTC") != "UTC":
        call.doubt("times are recorded in UTC, whatever TZ says")
    if not text:
        return f"{int(time.time())} +0000"
    try:
        if iso := re.fullmatch(_ISO, text):
            moment = datetime.fromisoformat(text[:19] + (iso[3] or "Z"))
            return f"{int(moment.timestamp())} {moment:%z}"
    except ValueError:
        pass
    raise UnsupportedError(f"{variable} is neither ISO 8601 nor 'seconds +zone'")
