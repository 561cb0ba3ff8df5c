import pytest

import workstead
from workstead._policy.patterns import Patterns


@pytest.mark.parametrize(
    ("pattern", "covered", "free"),
    [
        (".env", ["/workspace/.env", "/workspace/a/b/.env/x", "/home/agent/.env"], ["/workspace/.envy", "/tmp/.env"]),
        ("./.env", ["/workspace/.env"], ["/workspace/a/.env", "/home/agent/.env"]),
        ("spec/**", ["/workspace/spec", "/workspace/spec/a/b"], ["/workspace/a/spec", "/workspace/spec2"]),
        ("spec/", ["/workspace/a/spec/b"], ["/workspace/specs"]),
        ("*.{pem,key}", ["/workspace/a.pem", "/workspace/x/.key", "/workspace/a\nb.pem"], ["/workspace/a.pem2"]),
        ("src/*/gen", ["/workspace/src/a/gen/x"], ["/workspace/src/gen", "/workspace/src/a/b/gen"]),
        ("a/**/b", ["/workspace/a/b", "/workspace/a/x/y/b"], ["/workspace/a", "/workspace/a/x"]),
        ("~/.ssh", ["/home/agent/.ssh/id"], ["/workspace/.ssh"]),
        ("/workspace/日本?", ["/workspace/日本語"], ["/workspace/日本"]),
        ("workspace", ["/workspace/workspace"], ["/workspace/a"]),
        ("**", ["/workspace", "/home/agent/a"], ["/tmp/a"]),
        (".", ["/workspace/a"], ["/home/agent/a"]),
    ],
)
def test_what_a_pattern_covers(pattern, covered, free):
    patterns = Patterns([pattern])
    assert [path for path in [*covered, *free] if patterns.covers(path.encode())] == covered


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"hidden": ".env"}, "list"),
        ({"hidden": [""]}, "not a pattern"),
        ({"hidden": ["!keep"]}, "not a pattern"),
        ({"hidden": [".env\r\n"]}, "white space"),
        ({"hidden": ["a/../b"]}, "'..'"),
        ({"read_only": ["/spec"]}, "outside"),
        ({"read_only": ["[z-a]"]}, "not a valid glob"),
        ({"allowed_suffixes": ["*.md"]}, "not a suffix"),
        ({"max_file_bytes": -1}, "whole number"),
        ({"max_run_bytes": "1G"}, "whole number"),
    ],
)
def test_a_bad_rule_is_refused_and_nothing_is_stored(ws, fields, cause):
    before = ws.policy.get()
    with pytest.raises(workstead.InvalidArgumentError, match=cause):
        ws.policy.set(max_total_bytes=5, **fields)
    assert ws.policy.get() == before


def test_set_replaces_only_what_is_given_and_forks_inherit_it(ws):
    assert (ws.policy.get().max_file_bytes, ws.policy.get().max_total_bytes) == (2 << 30, 10 << 30)
    ws.policy.set(hidden=[".env"], max_file_bytes=None)
    ws.policy.set(read_only=["spec"])
    with ws.fork("acme/fork") as fork, workstead.open("acme/test") as again:
        for rules in (fork.policy.get(), again.policy.get()):
            assert (rules.hidden, rules.read_only, rules.max_file_bytes) == ([".env"], ["spec"], None)
