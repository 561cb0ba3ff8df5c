"""`touch`, which the engine cannot do on our files: its file interface has no call to set a time."""

import getopt
import posixpath
import time
from datetime import UTC, datetime

from bashkit import CommandContext

from workstead._worker.files import RemoteFiles

_STAMP_FORMATS = {10: "%y%m%d%H%M", 12: "%Y%m%d%H%M"}
_LONG_OPTIONS = {"--no-create": "-c", "--date": "-d", "--reference": "-r"}


async def touch(files: RemoteFiles, context: CommandContext) -> int:
    def resolved(name: str) -> bytes:
        return posixpath.normpath(posixpath.join(context.cwd, name)).encode()

    try:
        pairs, names = getopt.gnu_getopt(context.argv, "acd:fmr:t:", ["no-create", "date=", "reference="])
        options = {_LONG_OPTIONS.get(flag, flag): text for flag, text in pairs}
        if not names:
            raise ValueError("missing file operand")
        mtime_ns = files.stat(resolved(options["-r"]))[2] if "-r" in options else _time_from(options)
    except (getopt.GetoptError, ValueError, OSError) as error:
        await context.stderr.write(f"touch: {getattr(error, 'strerror', error)}\n".encode())
        return 1

    sets_mtime = "-m" in options or "-a" not in options  # access times are not kept
    exit_code = 0
    for name in names:
        try:
            files.change("touch", resolved(name), (mtime_ns if sets_mtime else None, "-c" not in options))
        except OSError as error:
            await context.stderr.write(f"touch: cannot touch '{name}': {error.strerror}\n".encode())
            exit_code = 1
    return exit_code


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
