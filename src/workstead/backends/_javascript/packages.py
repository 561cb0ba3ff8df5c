"""Read a package.json as a bundler does: it leads to the ES build, and not to the one for Node, often CommonJS."""

from typing import Any

_CONDITIONS = ("import", "module", "default")


def split(specifier: str) -> tuple[str, str]:
    """A package's name, and the path within it as `exports` spells it."""
    parts = specifier.split("/")
    count = 2 if specifier.startswith("@") else 1
    return "/".join(parts[:count]), "/".join([".", *filter(None, parts[count:])])


def entry_points(manifest: dict[str, Any]) -> list[str]:
    """The files that may stand for the whole package, best first."""
    entries = [look_up(manifest.get("exports"), "."), manifest.get("module"), manifest.get("main"), "index"]
    return [entry for entry in entries if isinstance(entry, str)]


def look_up(table: object, key: str) -> str | None:
    """What `exports` or `imports` maps a key to."""
    if not (isinstance(table, dict) and any(name.startswith((".", "#")) for name in table)):
        table = {".": table}
    if key in table:
        return _target(table[key])
    for pattern in sorted(table, key=lambda name: (name.find("*"), len(name)), reverse=True):
        start, star, end = pattern.partition("*")
        if star and len(key) >= len(pattern) and key.startswith(start) and key.endswith(end):
            target = _target(table[pattern])
            return target and target.replace("*", key[len(start) : len(key) - len(end)])
    return None


def _target(choices: object) -> str | None:
    if isinstance(choices, dict):
        met = [choice for condition, choice in choices.items() if condition in _CONDITIONS]
        choices = [*met, choices.get("node")]
    if isinstance(choices, list):
        return next(filter(None, map(_target, choices)), None)
    return choices if isinstance(choices, str) else None
