"""The forms of find: tests of names and types, joined in the usual ways."""

from collections.abc import Callable

from workstead._runtime.router.form import Call, is_count, is_glob, shown

DEPTHS = ("-maxdepth", "-mindepth")
TESTS: dict[str, Callable[[str], bool]] = {
    "-name": lambda pattern: is_glob(pattern) and "/" not in pattern,
    "-iname": lambda pattern: is_glob(pattern) and "/" not in pattern and pattern.isascii(),
    "-path": lambda pattern: is_glob(pattern) and not pattern.endswith("/"),
    "-type": lambda kind: kind in ("d", "f"),
}
_MOST_WORDS = 100


def check_find(call: Call) -> None:
    words = list(call.operands)
    if len(words) > _MOST_WORDS:
        raise call.unproved("with so many arguments")
    while words and not words[0].startswith(("-", "!", "(", ")", ",")):
        call.paths.append(words.pop(0))
    while len(words) > 1 and words[0] in DEPTHS and is_count(words[1]):
        del words[:2]
    call.walks = True
    open_groups, wants_test = 0, bool(words)
    rest = iter(words)
    for word in rest:
        if word in TESTS:
            if not TESTS[word](value := next(rest, "")):
                raise call.unproved(f"{word} {shown(value)}")
            wants_test = False
        elif word in ("!", "-not", "("):
            open_groups += word == "("
            wants_test = True
        elif word in ("-o", "-a") and not wants_test:
            wants_test = True
        elif word == ")" and open_groups and not wants_test:
            open_groups -= 1
        else:
            raise call.unproved(f"with {shown(word)} there")
    if open_groups or wants_test:
        raise call.unproved("with an unfinished expression")
