"""The parts of `datetime` that CPython answers. Monty's `%Y` reads `24` as the year 24, and it takes no fractions."""

import time
from datetime import datetime, timedelta


def parsed(text: str, format: str) -> tuple[tuple[int, ...], int | None, str | None]:
    """The fields down to the microsecond, the seconds east of UTC, and the zone's name."""
    moment, fields = datetime.strptime(text, format), time.strptime(text, format)
    if (fields.tm_zone or "UTC").upper() not in ("UTC", "GMT"):  # CPython also knows the host's own zone
        raise ValueError(f"time data {text!r} does not match format {format!r}")
    return (*moment.timetuple()[:6], moment.microsecond), fields.tm_gmtoff, fields.tm_zone


def span(args: tuple[float, ...], kwargs: dict[str, float]) -> tuple[int, int, int]:
    whole = timedelta(*args, **kwargs)
    return whole.days, whole.seconds, whole.microseconds
