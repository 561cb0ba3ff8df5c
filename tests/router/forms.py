"""Strategies for trees, and for commands on and just beyond the allow-list."""

import shlex

from hypothesis import strategies as st

from workstead._runtime.router import find, regex, sed
from workstead._runtime.router.table import PROGRAMS

pick = st.sampled_from


def mostly(usual, rare, odds=8):
    return pick([usual] * odds + [rare]).flatmap(lambda strategy: strategy)


def joined(pieces, least=0, most=4, between=""):
    return st.lists(pieces, min_size=least, max_size=most).map(between.join)


def concatenated(*parts):
    return st.tuples(*(pick(part) if isinstance(part, list) else part for part in parts)).map("".join)


WORDS = ["a", "b", "ab", "aab", "A", "k", "i", "1", "12", " ", "  ", "\t", "_", "-", ".", "*", "(", "/", "\\", "\\:"]
ODD = ["é", "ß", "\u0131", "\u212a", "\u017f", "\u0301", "٣", "\u00a0", "\u2028", "\x85", "😀", "\ufeff", "\r", "\x0c"]
FILES = ["a.txt", "b.py", "d/a.txt", "d/e/C.py", "d/.hid", "it's a*[b]", "é\\n $x"]
DIRECTORIES = [".", "d", "d/", "d/e", "./d", "empty", "/workspace/d", "./"]
ODD_PATHS = ["nope", "d/nope", "no pe", "nope/x", "a.txt/", "a.txt/x", "nope/../a.txt", "../workspace/a.txt", "d"]
ODD_PATHS += ["link", "dlink", "dlink/", "dlink/C.py", "dlink/../a.txt", "dangling", "hard", "-", "/dev/null", ".."]


def _lines(words, ending="\n"):
    return joined(joined(pick(words), most=5).map(lambda line: line + ending), 1, 14).map(str.encode)


plain_text = _lines(WORDS)
odd_content = st.one_of(
    st.just(b""),
    _lines(WORDS + ODD),
    _lines(WORDS, "\r\n"),
    plain_text.map(lambda data: data[:-1]),
    st.binary(max_size=20),
    st.tuples(plain_text, pick([b"\0", b"\xff", b"a\xc3", b"b" * 140_000, b"\n" * 100_000 + b"\0"]), plain_text).map(
        b"".join
    ),
)
_mode = mostly(st.just(0o644), pick([0o444, 0o755, 0o600, 0o000, 0o200, 0o4755]))
contents = st.fixed_dictionaries({name: st.tuples(mostly(plain_text, odd_content, 2), _mode) for name in FILES})
# Run by real bash, once the files are there.
LINKS = "ln -s a.txt link; ln -s d/e dlink; ln -s nope dangling; ln -s ../b.py d/up; "
ODDITIES = ["ln a.txt hard", "chmod 555 d", "chmod 644 d/e", "chmod 300 d/e", "chmod g+s d", "touch $'d/\\xff\\n'"]
trees = st.tuples(contents, concatenated(["mkdir empty; "], ["", LINKS], mostly(st.just(""), pick(ODDITIES), 4)))

file = mostly(pick(FILES), pick(ODD_PATHS))
directory = mostly(pick(DIRECTORIES), pick(ODD_PATHS + FILES))
new_name = mostly(pick(["new", "d/new", "new/deep", "n w", "b.py"]), pick(ODD_PATHS + DIRECTORIES))
files = st.lists(file, min_size=1, max_size=2)
count = mostly(pick(["1", "2", "3", "7", "99999"]), pick(["0", "-1", "01", "1k", "x"]), 20)
glob = mostly(pick(["*.py", "*.txt", "*", "a*", ".*", "*C*", "c.PY", "e", "d", "*é*"]), pick(["?.py", "[ab]*", "d/*"]))
text = joined(pick([*WORDS, *"'\"$`{},~!#&;|<>?[]%=é\n", "\\n", "\\t", "$x", "{a,b}", "$(x)"]), most=5)


def patterns(extended, classes=regex.CLASSES):
    def operator(symbol):
        return symbol if extended else "".join(f"\\{c}" if c in "(){}|+?" else c for c in symbol)

    literals = ["a", "a", "b", "b", "A", "k", "i", "1", " ", "_", "-", "\\.", "\\*", "\\\\", "\\/", "é", "]", "&"]
    sets = [".", "[ab]", "[^a]", "[a-z]", "[^0-9A-Z]", "[]a]", "[a-]", "[-.*^&&~]", "[/]", "\\w", "\\W", "\\s", "\\S"]
    sets += [f"[{negation}[:{name}:]]" for name in classes for negation in ("", "^")]
    strays = pick([*"^$*+?(){}|[", "\\(", "\\)", "\\{", "\\|", "\\+", "\\<", "\\>", "\\B", "\\1", "\\t", "\\d", "\\b"])
    atom = mostly(mostly(pick(literals), pick(sets), 2), mostly(st.just("\\b"), strays, 1), 16)
    repeat = mostly(st.just(""), pick([operator(r) for r in ("*", "*", "+", "?", "{2}", "{0,1}", "{1,}", "{0}")]), 2)
    run = joined(concatenated(atom, repeat), 1, 3)
    choices = mostly(run, joined(run, 2, 2, operator("|")), 5)
    group = concatenated([operator("(")], choices, [operator(")")], repeat)
    return concatenated(["", "", "", "^"], joined(mostly(choices, group, 3), 1, 2), ["", "", "", "$"])


BASIC, EXTENDED = patterns(extended=False), patterns(extended=True)


_escapes = [
    "\\n",
    "\\t",
    "\\\\",
    "\\ ",
    "\\\n",
    "\\\n ",
    "\\x27",
    '\\"',
    "\\\\n",
    "\\.",
    "\\d065",
    "\\o101",
    "\\a",
    "\\b",
]
SED_TEXT = concatenated(
    ["\\", "\\", "\\\n", "\\\n", " ", "", " \\", "\\\\"],
    joined(pick(["x", "n", "é", " ", "  ", "\t", ";", "}", "/", "&", "#", "'", *_escapes, "\\c", "\\r", "\\é"]), 1, 5),
)


def sed_scripts(pattern):
    address = mostly(pick(["1", "2", "3", "5", "$", "99"]), mostly(concatenated(["/"], pattern, ["/"]), count), 2)
    addresses = st.one_of(st.just(""), address, concatenated(address, [","], mostly(address, pick(["+1", "+3"]))))
    usual = pick(["X", "é", " ", "&", "\\&", "\\n", "\\t", "\\\\", "\\/", "$1", "'", ";", "}", "["])
    replacement = joined(mostly(usual, pick(["\\1", "\\1", "\\2", "\\U", "\\x27", "\\|", "\\,", "\\#"])), most=3)
    substitution = st.builds(
        lambda delimiter, *parts: delimiter.join(("s", *parts)),
        pick("////|#@,:!%"),
        pattern,
        replacement,
        pick(["", "", "g", "g", "p", "gp", "2"]),
    )
    forms = {"d": st.just("d"), "p": st.just("p"), "q": st.just("q"), "s": substitution}
    forms |= {name: concatenated([name], SED_TEXT) for name in "aci"}
    forms["r"] = concatenated(["r ", "r"], ["b.py", "d/.hid", "nope", "d"], ["\n"])
    inner = concatenated(st.just("") | address, st.one_of(list(forms.values())))
    forms["{"] = concatenated(["{", " {\n "], joined(inner, 1, 2, "\n"), ["\n}", "\n}", "}", ";}"])
    command = mostly(substitution, st.one_of([forms[name] for name in sed.COMMANDS]), 1)
    line = concatenated(addresses, [""] * 8 + ["!", " "], command)
    return mostly(line, concatenated(line, [";", " ; ", "\n"], line, ["", ";"]), 2)


BASIC_SED, EXTENDED_SED = sed_scripts(BASIC), sed_scripts(EXTENDED)


def _find_arguments():
    values = {"-name": glob, "-iname": glob, "-path": pick(["*/e/*", "./d*", "d/*", "*.py"]), "-type": pick("ddffl")}
    test = st.one_of([st.tuples(st.just(name), values[name]).map(list) for name in find.TESTS])
    negated = st.builds(list.__add__, pick([[], [], ["!"], ["-not"]]), test)
    pair = st.builds(lambda a, joint, b: [*a, *joint, *b], negated, pick([[], ["-o"], ["-a"]]), negated)
    term = st.one_of(negated, pair, pair.map(lambda words: ["(", *words, ")"]))
    depth = st.tuples(pick(find.DEPTHS), pick("012")).map(list)
    parts = st.tuples(*(st.lists(part, max_size=2) for part in (directory.map(lambda path: [path]), depth, term)))
    return parts.map(lambda groups: [word for group in groups for words in group for word in words])


def _grep_operands(options):
    pattern = pick(WORDS) if "-F" in options else EXTENDED if "-E" in options else BASIC
    paths = st.lists(directory, max_size=2) if "-r" in options else files
    return paths if "-e" in options else st.builds(lambda first, rest: [first, *rest], pattern, paths)


def _sed_operands(options):
    script = EXTENDED_SED if {"-E", "-r"} & set(options) else BASIC_SED
    return files if "-e" in options else st.builds(lambda first, rest: [first, *rest], script, files)


FIND = _find_arguments()
_format = joined(pick(["%s", "%s", "%%", "a", " ", "é", "\\n", "\\t", "\\\\", "'", "%d", "x00"]), 1)
_echo_option = pick([[], [], ["-n"], ["-e"], ["-e"], ["-ne"], ["--"], ["---"], ["--help"]])
_one_file = st.lists(file, min_size=1, max_size=1)
_one_directory = st.lists(directory, min_size=1, max_size=1)
# What GNU leaves behind of a directory copied into itself varies from run to run, so that is not among these.
_sources_and_target = mostly(
    st.builds(
        lambda sources, last: [*sources, last], st.lists(pick(FILES), min_size=1, max_size=2), new_name | directory
    ),
    st.tuples(pick([*ODD_PATHS, "d/", "d/e", "./d"]), pick(["new", "new/", "new/deep", "empty", "b.py"])).map(list),
    1,
)
# Each move uses up its source, and errors are the container's, so most of the above never reach the isolate's mv.
_plain_move = st.tuples(pick(FILES), pick(["new", "d/new", "n w", "empty", *FILES])).map(list)
_test = st.builds(
    lambda first, *rest: [*first, *rest], pick([[], ["!"]]), pick(["-d", "-e", "-f", "-s", "-x"]), file | directory
)
_path_text = joined(pick(["a", ".py", "/", "/", ".", "é", " "]), most=5)
_chmod_mode = pick(["644", "755", "0600", "444"]) | concatenated(
    joined(pick("ugoa"), most=2), ["+", "-"], joined(pick("rwx"), 1, 2)
)
_separator = pick([[], [], [], ["-F:"], ["-F", "/"], ["-F,"], ["-F;"], ["-F="], ["-F."]])
_comparison = concatenated(["NR", "NR "], ["<", "<=", "==", ">= ", ">", "!="], ["1", "2", "4", "0"])
_awk_value = pick(["$0", "$1", "$2", "$12", "$NF", "NR", "NF", '": "', '"\\t"', '""', '"%s"', '"1"'])
_awk_values = concatenated(_awk_value, joined(concatenated([", ", ",", " ", ""], _awk_value), most=2))
_awk_program = concatenated(
    st.just("") | _comparison | concatenated(_comparison, [" && ", "||"], _comparison),
    pick(["", "{print}"]) | concatenated(["{print ", " { print "], _awk_values, ["}", " }"]),
)
_tr_set = pick(["[:lower:]", "[:upper:]"]) | joined(
    pick([*"ab1 ._-*/=:]", "a-z", "A-Z", "0-9", "\\n", "\\t", "\\\\", "[", "é"]), 1, 3
)
_launched = st.deferred(
    lambda: st.one_of([arguments(name) for name in ("cat", "echo", "grep", "head", "ls", "pwd", "rm", "true")])
)
_XARGS_OPTIONS = [[], [], ["-r"], ["-n1"], ["-n", "2"], ["-I{}"], ["-I", "{}"], ["-0"]]
FOR_ITEMS = [
    ["cat"],
    ["grep", "-l", "a"],
    ["grep", "-n", "k"],
    ["wc", "-l"],
    ["ls", "-d"],
    ["echo", "-"],
    ["head", "-n1"],
]
FOR_ITEMS += [["rm"], ["rm", "-f"], ["sed", "-i", "s/a/X/"], ["chmod", "+x"], ["cat", "{}"], ["false"], ["basename"]]
# Commands that need something before or after them to show what they do.
SETTINGS = {
    "cd": ["{} && pwd && ls && ls ..", "{}; pwd"],
    "exit": ["{}", "false; {}; echo after", "true || {}; echo after", "echo a && {}"],
    "rmdir": ["mkdir -p empty; {}"],
    "sort": ["{}", "cat -n b.py | {}"],
    "tee": ["cat a.txt | {}", "{} < d/a.txt | wc -c", "echo a | {} > /dev/null", "{}"],
    "tr": ["{} < a.txt", "cat b.py | {}"],
    "xargs": [
        "echo a.txt b.py d/a.txt | {}",
        "ls d/e/*.py *.txt | {}",
        "true | {}",
        "{} < a.txt",
        "echo ' a.txt ' | {}",
    ],
}

# For each program: from the options chosen, the operands.
OPERANDS = {
    "[": lambda _: _test.map(lambda words: [*words, "]"]),
    "awk": lambda _: st.builds(lambda *parts: [*parts[0], *parts[1:]], _separator, _awk_program, file),
    "basename": lambda _: st.builds(lambda path, rest: [path, *rest], _path_text, st.lists(_path_text, max_size=1)),
    "bash": lambda _: st.deferred(lambda: scripts).map(lambda script: ["-c", script]),
    "chmod": lambda _: st.builds(lambda mode, rest: [mode, *rest], _chmod_mode, files | _one_directory),
    "cp": lambda _: _sources_and_target,
    "cut": lambda _: _one_file,
    "diff": lambda _: st.lists(file, min_size=2, max_size=2),
    "dirname": lambda _: _path_text.map(lambda path: [path]),
    "env": lambda _: st.builds(list.__add__, pick([[], ["A=1"], ["A=", "B=c=d"], ["LANG=C"]]), _launched),
    "exit": lambda _: st.lists(pick(["0", "1", "7", "256", "300", "-1", "x"]), max_size=1),
    "mv": lambda _: _plain_move | _sources_and_target,
    "rmdir": lambda _: mostly(st.just(["empty"]), _one_directory, 1),
    "tee": lambda _: st.lists(new_name, max_size=2),
    "test": lambda _: _test,
    "timeout": lambda _: st.builds(list.__add__, pick([["60"], ["60s"], ["1m"]]), _launched),
    "touch": lambda _: st.lists(new_name | file, min_size=1, max_size=2),
    "tr": lambda _: st.builds(lambda *words: list(words), st.just("-d") | _tr_set, _tr_set),
    "xargs": lambda _: st.builds(list.__add__, pick(_XARGS_OPTIONS), pick([*FOR_ITEMS, [], ["echo", "<{}>"]])),
    "cat": lambda _: files,
    "cd": lambda _: directory.map(lambda path: [path]),
    "echo": lambda _: st.builds(list.__add__, _echo_option, st.lists(text, max_size=3)),
    "false": lambda _: st.just([]),
    "find": lambda _: FIND,
    "grep": _grep_operands,
    "head": lambda _: files,
    "ls": lambda _: st.lists(directory | file, max_size=3),
    "mkdir": lambda _: st.lists(new_name, min_size=1, max_size=2),
    "nl": lambda _: files,
    "printf": lambda _: st.builds(lambda first, rest: [first, *rest], _format, st.lists(text, max_size=3)),
    "pwd": lambda _: st.just([]),
    "rm": lambda _: st.lists(mostly(file, directory, 3), min_size=1, max_size=2),
    "sed": _sed_operands,
    "sort": lambda options: st.just([]) if "-n" in options else _one_file,
    "tail": lambda _: files,
    "true": lambda _: st.just([]),
    "uniq": lambda _: _one_file,
    "wc": lambda _: files,
}
_list = joined(pick(["1", "2", "3", "1-2", "2-", "2-4", "-2", "3-1", "0"]), 1, 2, ",")
VALUES = {
    ("grep", "-e"): BASIC,
    **{("grep", name): count for name in ("-m", "-A", "-B", "-C")},
    **{("grep", name): glob for name in ("--include", "--exclude")},
    ("grep", "--exclude-dir"): pick(["e", "e", "d", "empty", "e*"]),
    **{("head", name): count for name in ("-n", "-c", "-NUM")},
    **{("tail", name): count for name in ("-c", "-NUM")},
    ("tail", "-n"): concatenated(["", "+"], count),
    ("cut", "-c"): _list,
    ("cut", "-f"): _list,
    ("cut", "-d"): pick([" ", " ", "/", "a", "\\", "-", "é", "ab"]),
    ("diff", "-U"): pick("0125"),
    ("nl", "-b"): pick("aaatn"),
    ("sed", "-e"): BASIC_SED,
}


def options_of(name):
    program = PROGRAMS[name]
    return sorted({*program.flags, *program.valued, *program.aliases})


@st.composite
def arguments(draw, name, option=None):
    """The words of one command, with `option` among them."""
    others = options_of(name)
    room = 0 if not others or (option and name in ("diff", "head", "tail")) else 2 if len(others) > 3 else 1
    options = [option] * bool(option) + (draw(st.lists(pick(others), max_size=room)) if room else [])
    if name == "cut":
        options = ["-d", "-f"] if "-d" in options else options[:1] or ["-f"]
    if any(chosen.startswith("--") for chosen in options):
        options.append("-r")
    words = []
    for chosen in options:
        if (name, chosen) in VALUES:
            value = draw(VALUES[name, chosen])
            attached = f"{chosen}={value}" if chosen[1] == "-" else chosen.removesuffix("NUM") + value
            words += [attached] if chosen == "-NUM" or draw(st.booleans()) else [chosen, value]
        elif words and words[-1] in PROGRAMS[name].flags and draw(st.booleans()):
            words[-1] += chosen[1]
        else:
            words.append(chosen)
    operands = draw(OPERANDS[name](options))
    return [name, *(operands + words if draw(pick([False] * 5 + [True])) else words + operands)]


def commands(name, option=None):
    plain = arguments(name, option).map(shlex.join)
    return st.builds(str.format, pick(SETTINGS.get(name, ["{}"])), plain)


_search = pick([["d/", "-type", "f"], [".", "-type", "f", "-name", "*.py"], ["-name", "*.txt"], ["d"], ["nope"]])
_executed = st.builds(lambda inner, end: ["-exec", *inner, "{}", end], pick(FOR_ITEMS), pick(";+"))
finds_that_execute = st.builds(lambda search, action: shlex.join(["find", *search, *action]), _search, _executed)
_wildcard = joined(pick(["*", "*", "?", "d/", "/", "a", ".", ".py", "e/", "'a'", "' '", "\\*", "link", "[ab]"]), 1, 3)
wildcards = concatenated(
    [
        "echo ",
        "echo ",
        "ls -d ",
        "cat ",
        "wc -c ",
        "grep -c a ",
        "rm -f ",
        "cd d; echo ",
        "echo /workspace/",
        "echo ./",
    ],
    _wildcard,
    ["", "", " | cat", " > new", " *.txt"],
)
counted_lines = joined(
    concatenated(["", " ", "     "], ["0", "1", "01", "2", "9", "10", "10"], ["", " a", " B", "\ta", " é"], ["\n"]),
    1,
    9,
)


_double_quoted = joined(pick(["a", " ", "'", "\\\\", '\\"', "\\$", "\\`", "\\a", "$ ", "\\\n", "\n", "*", "#", "é"]))
_piece = st.one_of(
    pick(["a", "1", "2", "=", "}", "]", "!", "#", "%", "^", "é", "\\ ", "\\'", "\\$", "\\\\", "\\*", "\\\n", "''"]),
    pick(["~", "~/a", "{}", "{a}", "@{1}", "{", "a~1"]),
    text.map(shlex.quote),
    concatenated(['"'], _double_quoted, ['"', '"', '$"']),
)
_word = joined(mostly(_piece, pick([*"~*${(&\\'\"", "{a,b}", "x{},a}", "$'a'", "\r"]), 60), 1, 3)
_body = joined(concatenated(mostly(pick(["a", "\tb", "", " E", "E ", "EE", "\tE x", "'é"]), text, 3), ["\n"]))
_document = concatenated(
    ["cat <<", "cat << ", "cat <<-", "nl -ba <<"],
    ["E", "'E'", "'E'", '"E"', "\\E"],
    ["", " > new", " >> a.txt", " | sort", " && echo b", " # c"],
    ["\n"],
    _body,
    ["E\n"],
)
_source = st.one_of(
    concatenated(["echo "], joined(_word, 1, 3, " ")),
    st.one_of([commands(name) for name in ("cat", "head", "ls", "sed")]),
    concatenated(["cat < ", "wc -l <", "grep a <", "sed 2q < "], file.map(shlex.quote)),
    concatenated(["cat <<< "], _word),
    pick(["true", "false", "pwd", "cd d", "cd ..", "cat", "cat nope", "rm -r ../d", "mkdir new", "ls"]),
    pick(["A=1 ls", "A='a b' B= cat a.txt", "ls nope", "exit 3", "touch new", "ls ~", "mv b.py c.py"]),
)
_filters = ["cat", "cat -n", "nl", "sort", "uniq -c", "wc -l", "wc -c", "head -2", "tail -c3", "grep -v a", "grep -i K"]
_filter = concatenated([" | ", "|", " |\n "], [*_filters, "sed -n '$p'", "sed s/./X/g", "true", "grep -c .", "tee t"])
_redirection = mostly(
    pick(["", "", "", " 2>/dev/null", " 2>&1", " >/dev/null", " > /dev/null 2>&1", " 2>&1 >new"]),
    concatenated([" > ", ">", " >> ", " 1>", " 2>", " &>"], (new_name | file).map(shlex.quote)),
    2,
)
_pipeline = concatenated(_source, [""] * 8 + [" 2>/dev/null", " 2>&1"], joined(_filter, most=2), _redirection)
_joint = pick(["; ", ";", "\n", " && ", "&&\n", " || ", " # c 'd \\\n", " \\\n; ", "\n\n"])
scripts = concatenated(joined(mostly(concatenated(_pipeline, _joint), _document, 2), most=2), _pipeline)
