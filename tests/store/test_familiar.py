"""The memory of the newest tree never answers otherwise than the database would."""

import random
from contextlib import suppress

import pytest

import workstead
from workstead._store import familiar

NAMES = ["a", "b", "a/a", "a/b", "b/a", "a/a/c", "c"]


def seen_in(tree):
    nodes = {name: tree.find(f"/workspace/{name}".encode()) for name in NAMES}
    return {name: node and (node, sorted(tree.entries_of(node.ino))) for name, node in nodes.items()}


def link(ws, one, other):
    with ws._ledger.writing("write", other) as view:
        view.link(view.locate(one), view.locate(other, make_parents=True))


def change(ws, chance):
    one, other = chance.sample(NAMES, 2)
    actions = [
        lambda: ws.fs.write_text(one, "x" * chance.randrange(9)),
        lambda: ws.fs.mkdir(one),
        lambda: ws.fs.remove(one, True),
        lambda: ws.fs.rename(one, other),
        lambda: ws.fs.chmod(one, chance.choice([0o700, 0o755])),
        lambda: link(ws, one, other),
        lambda: ws.run("true", backend="shell"),
        ws.history.undo,
    ]
    with suppress(OSError, workstead.Error):
        chance.choice(actions)()


@pytest.mark.parametrize("most", [3, 128])
def test_through_changes_by_two_openers_and_rollbacks(home, monkeypatch, most):
    monkeypatch.setattr(familiar, "_MOST", most)
    chance = random.Random(most)
    with workstead.open("w", home=home) as ws, workstead.open("w", home=home) as other:
        store, kinds = ws._ledger.store, set()
        for _ in range(600):
            if chance.random() < 0.2:  # it frees a revision's number, which the next step then takes
                with suppress(ZeroDivisionError), store.exclusive():
                    ws.fs.mkdir(f"gone{chance.random()}")
                    with suppress(OSError):
                        ws.fs.remove(chance.choice(NAMES), True)
                    seen_in(store.tree())
                    raise ZeroDivisionError
            change(chance.choice([ws, ws, other]), chance)
            seen = seen_in(store.tree())
            assert seen == seen_in(store.tree(store.steps.head()))
            kinds |= {(node.is_dir, len(names)) for node, names in filter(None, seen.values())}
    assert kinds >= {(True, 1), (False, 1), (False, 2)}
