"""`sed` in a script that is not proved: the engine's, with the text of `a`, `i` and `c` read as GNU reads it."""

from workstead._runtime.router.sed_text import restate
from workstead.backends._shell.programs.call import Answer, ProgramCall, UncoveredError


def run(call: ProgramCall) -> Answer:
    scripts: list[str] = []
    options: list[str] = []
    operands: list[str] = []
    rest = iter(call.args)
    for word in rest:
        cluster = word[1:].lstrip("Enrsuz")
        if word == "--":
            operands += rest
        elif word == "-" or not word.startswith("-"):
            operands.append(word)
        elif word.startswith("--expression"):
            scripts.append(word.partition("=")[2] if "=" in word else next(rest, ""))
        elif cluster.startswith("e"):
            options += [f"-{letter}" for letter in word[1 : -len(cluster)]]
            scripts.append(cluster[1:] or next(rest, ""))
        elif cluster in ("f", "l", "-file", "-line-length"):
            options += [word, next(rest, "")]
        else:
            options.append(word)
    from_file = any(word[1:].lstrip("Enrsuz").startswith(("f", "-file")) for word in options if word.startswith("-"))
    if not scripts and not from_file and operands:
        scripts.append(operands.pop(0))
    script = "\n".join(scripts)
    restated = script if from_file else restate(script)
    raise UncoveredError(
        "sed runs in the engine",
        None if restated == script else [*options, "-e", restated, "--", *operands],
        reads_input=not operands or any(word.endswith("/dev/stdin") or word == "-" for word in call.args),
    )
