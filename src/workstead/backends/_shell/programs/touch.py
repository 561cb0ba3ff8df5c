"""`touch`, which the engine cannot do on our files: its file interface has no call to set a time."""

import getopt
import time
from datetime import UTC, datetime

from workstead.backends._shell.programs.call import Answer, ProgramCall

_STAMP_FORMATS = {10: "%y%m%d%H%M", 12: "%Y%m%d%H%M"}
_LONG_OPTIONS = {"--no-create": "-c", "--date": "-d", "--reference": "-r"}


def run(call: ProgramCall) -> Answer:
    try:
        pairs, paths = getopt.gnu_getopt(call.args, "acd:fmr:t:", ["no-create", "date=", "reference="])
        options = {_LONG_OPTIONS.get(flag, flag): text for flag, text in pairs}
        if not paths:
            raise ValueError("missing file operand")
        mtime_ns = call.locate(options["-r"]).node.mtime_ns if "-r" in options else _time_from(options)
    except (getopt.GetoptError, ValueError) as error:
        return 1, b"", f"touch: {error}\n".encode(errors="surrogateescape")

    errors = b""
    for path in paths:
        try:
            spot = call.locate(path)
            if spot.found is None and "-c" in options:
                continue
            if spot.found is None:
                call.view.write(spot, [])
            if "-m" in options or "-a" not in options:  # access times are not kept
                call.view.set_time(call.view.locate(path), mtime_ns)
        except OSError as error:
            if not ("-c" in options and isinstance(error, FileNotFoundError)):
                errors += call.complaint("cannot touch '{}'", path, error)
    return int(bool(errors)), b"", errors


def _time_from(options: dict[str, str]) -> int:
    text = options.get("-t", options.get("-d"))
    if text is None or text == "now":
        return time.time_ns()
    try:
        if "-t" in options:
            stamp, _, seconds = text.partition(".")
            if len(stamp) == 8:
                stamp = f"{datetime.now(UTC).year}{stamp}"
            moment = datetime.strptime(stamp, _STAMP_FORMATS[len(stamp)]).replace(second=int(seconds or 0))
        elif text.startswith("@"):
            moment = datetime.fromtimestamp(float(text[1:]), UTC)
        else:
            moment = datetime.fromisoformat(text.removesuffix(" UTC"))
    except (KeyError, ValueError, OverflowError):
        raise ValueError(f"invalid date format '{text}' (the isolate takes ISO 8601 and @seconds)") from None
    return round(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * 1e6) * 1000
