"""Choose which of a home's images a build is given to start from.

Buildah matches a name by its end, so it would take acme/python for python. It must not be shown the first when the
Dockerfile asks for the second.
"""

import re
from collections.abc import Iterable

from workstead._errors import InvalidArgumentError
from workstead._images.names import repository

_WORD = r"[a-z0-9][\w.-]*"
_FROM = re.compile(r"^[ \t]*FROM(?:[ \t]+--\S+)*[ \t]+(\S+)(?:[ \t]+AS[ \t]+(\S+))?", re.IGNORECASE | re.MULTILINE)
_OPTION = re.compile(r"--(?:mount=(?:\S*,)?)?from=([^\s,]+)")  # of COPY and RUN
_VARIABLES = re.compile(r"^[ \t]*(?:ARG|ENV)[ \t].*", re.IGNORECASE | re.MULTILINE)


def bases_among(names: Iterable[str], dockerfile: str, arguments: Iterable[str]) -> list[str]:
    """A reference with a variable is for buildah to work out, so it gets every name that it could spell."""
    text = re.sub(r"\\[ \t]*\n", "", re.sub(r"(?m)^[ \t]*#.*\n?", "", dockerfile))
    starts = _FROM.findall(text)
    asked = {each.strip("\"'") for each in (*(image for image, _ in starts), *_OPTION.findall(text))}
    exact = {_short(each) for each in asked - {"scratch"} if "$" not in each}
    values = " ".join([*_VARIABLES.findall(text), *arguments])
    spellings = [set(re.findall(_WORD, f"{each} {values}")) for each in asked if "$" in each]

    def is_asked_for(name: str) -> bool:
        parts = re.findall(_WORD, repository(_short(name)))
        return _short(name) in exact or any(words.issuperset(parts) for words in spellings)

    chosen = [name for name in names if "@" not in name and is_asked_for(name)]
    for other in sorted(exact - set(map(_short, chosen)) - {stage.lower() for _, stage in starts}):
        for name in chosen:
            if name.endswith(f"/{other}"):
                raise InvalidArgumentError(
                    f"The Dockerfile uses {other}, which is not in this home, and buildah would take {name} for it. "
                    f"Pull {other} first, or write it with its registry."
                )
    return chosen


def _short(name: str) -> str:
    return re.sub(r"^(?:localhost/|(?:docker\.io/)?(?:library/)?)", "", name).removesuffix(":latest")
