"""Read curl's command line."""

import re
from collections.abc import Sequence

from workstead.backends._shell.programs.curl.failure import misused, unsupported

# Spellings are joined by `|`, and the last is the option's name. `=` takes a value.
FORMS = """
    --url= -g|--globoff -X|--request= -I|--head -G|--get -H|--header= -A|--user-agent= -e|--referer= -b|--cookie=
    -u|--user= --oauth2-bearer= -r|--range= --compressed -L|--location --max-redirs=
    -d|--data-ascii|--data= --data-raw= --data-binary= --data-urlencode= --json= -F|--form= --form-string=
    -T|--upload-file= -o|--output= -O|--remote-name --output-dir= --create-dirs -i|--include -D|--dump-header=
    -w|--write-out= -f|--fail --fail-with-body -s|--silent -S|--show-error -v|--verbose -m|--max-time=
    --connect-timeout= --retry= --retry-delay= --retry-max-time= --retry-connrefused --retry-all-errors
    -#|--progress-bar --no-progress-meter -N|--no-buffer --http1.1 -q|--disable -V|--version -h|--help
"""
_KNOWN = {
    spelling: (spellings[-1], form.endswith("="))
    for form in FORMS.split()
    for spellings in [form.rstrip("=").split("|")]
    for spelling in spellings
}


class Options:
    def __init__(self, words: Sequence[str]) -> None:
        self._given: list[tuple[str, str]] = []
        waiting = list(reversed(words))
        while waiting:
            if (word := waiting.pop()) == "--":
                self._given += [("--url", url) for url in reversed(waiting)]
                break
            if word.startswith("-"):
                self._read(word, waiting)
            else:
                self._given.append(("--url", word))

    def __contains__(self, name: str) -> bool:
        return bool(self.among(name))

    def among(self, *names: str) -> list[tuple[str, str]]:
        """Each use of these, with its value, in order."""
        return [option for option in self._given if option[0] in names]

    def values(self, name: str) -> list[str]:
        return [value for _, value in self.among(name)]

    def value(self, name: str) -> str | None:
        return next(reversed(self.values(name)), None)

    def count(self, name: str, default: int = 0, *, least: int = 0) -> int:
        if (text := self.value(name)) is None:
            return default
        if not re.fullmatch(r"-?[0-9]{1,9}", text) or int(text) < least:
            raise misused(f"option {name}: expected a whole number from {least}")
        return int(text)

    def seconds(self, name: str) -> float | None:
        """None for no limit, which 0 means too."""
        if not re.fullmatch(r"[0-9]{1,9}\.?[0-9]*|\.[0-9]+", text := self.value(name) or "0"):
            raise misused(f"option {name}: expected a number of seconds")
        return float(text) or None

    def _read(self, word: str, waiting: list[str]) -> None:
        is_long = word.startswith("--")
        for end, spelling in enumerate([word] if is_long or word == "-" else (f"-{c}" for c in word[1:]), 2):
            if spelling not in _KNOWN:
                raise unsupported(f"option {spelling[:40]}")
            name, takes_value = _KNOWN[spelling]
            if not takes_value:
                self._given.append((name, ""))
                continue
            attached = "" if is_long else word[end:]
            if not attached and not waiting:
                raise misused(f"option {spelling}: requires parameter")
            self._given.append((name, attached or waiting.pop()))
            return
