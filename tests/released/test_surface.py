"""What surface.txt lists has been released, and keeps working."""

import pytest

from released.surface import breaks, listed, present


@pytest.fixture(scope="module")
def surface():
    return present()


def test_nothing_that_was_released_is_gone(surface):
    assert [*breaks(listed(), surface)] == []


def test_all_that_is_public_is_listed(surface):
    assert surface == listed(), "Make it private, or list it. From tests/, run: python -m released.surface"


@pytest.mark.parametrize(
    ("name", "before", "after", "is_kept"),
    [
        ("f()", "a, b=1", "a, b=1, c=2, *, d=3", True),
        ("f()", "a, *, b=1, c=2", "a=0, *, c=2, b=1", True),
        ("f()", "a, b=1", "a, c=2, b=1", False),
        ("f()", "a, b=1", "a, *, b=1", False),
        ("f()", "a, b=1", "a, b=2", False),
        ("f()", "a, b=1", "a, b", False),
        ("f()", "a", "a, *, b", False),
        ("command c", "ARG1, *, --json", "[ARG1], [ARG2], *, --all, --json", True),
        ("command c", "ARG1, *, --json", "ARG1, ARG2, *, --json", False),
        ("command c", "ARG1, *, --json", "ARG1, *, --json VALUE", False),
        ("http POST /", "body.a, .id", "body.b?, body.a?, .at, .id", True),
        ("http POST /", "body.a, .id", "body.a, body.b, .id", False),
        ("http POST /", "body.a, .id", "body.a", False),
    ],
)
def test_only_an_addition_that_callers_can_ignore_is_no_break(name, before, after, is_kept):
    old = {name: before.split(", ")}
    assert (not any(breaks(old, {name: after.split(", ")}))) == is_kept
    assert [*breaks(old, {})] == [f"{name} is gone"]
