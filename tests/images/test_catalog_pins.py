"""A workspace keeps its image, and its image is kept for it."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

import workstead
from helpers import cli
from images.sources import layout
from workstead.backends import Container, Kernel, Shell


@pytest.fixture
def publish(tmp_path):
    return lambda marker, name="tiny": workstead.Home().pull_image(
        layout(tmp_path / marker, marker.encode()), name=name
    )


def pins(name, **options):
    with workstead.open(name, **options) as ws:
        return [backend.image for backend in ws.runtime.backends if isinstance(backend, Container | Kernel)]


def test_a_name_keeps_the_meaning_that_it_first_had(publish):
    old, container = publish("old"), Container(image="tiny")
    assert pins("a", backends=[container]) == [old]
    new = publish("new")
    assert pins("a") == pins("a", backends=[container]) == [old]
    assert pins("a", backends=[container, Kernel(image="tiny:latest")]) == [old, old]
    assert pins("b", backends=[container]) == [new]
    assert container.image == "tiny"


def test_a_digest_or_another_name_moves_the_pin(publish):
    publish("old")
    pins("a", backends=[Container(image="tiny")])
    new = publish("new")
    assert pins("a", backends=[Container(image=new)]) == [new]
    publish("newer")
    assert pins("a", backends=[Container(image="tiny")]) == [new]
    assert [publish("other", "other")] == pins("a", backends=[Container(image="other")])
    assert pins("a", backends=[Container()]) == [None]


@pytest.mark.parametrize(
    "move", [lambda to: pins("a", backends=[Container(image=to)]), lambda to: cli("image", "use", to, "a")]
)
def test_a_move_by_digest_outlasts_the_next_open_by_name(publish, move):
    old, new, other = publish("old"), publish("new"), publish("other", "other")
    by_name = [Container(image="tiny")]
    assert pins("a", backends=by_name) == [new]
    newest = publish("newest")
    for digest in (new, old):
        move(digest)
        assert pins("a", backends=by_name) == [digest]
    move(other)
    assert pins("a", backends=by_name) == [newest]


def test_templates_are_listed_with_their_images(home, publish):
    digest = publish("one")
    for name, image in (("broken", None), ("host", None), ("named", "tiny"), ("unnamed", digest)):
        with workstead.open(name, backends=[Container(image=image)]) as ws:
            ws.save_template(name)
    (home / "templates/default/broken.json").write_text("{")
    assert cli("template", "--list").stdout.decode().splitlines() == [
        "default/broken  (cannot be read)",
        "default/host",
        f"default/named  {digest} (tiny)",
        f"default/unnamed  {digest}",
    ]


@pytest.mark.parametrize("image", ["absent", f"sha256:{'0' * 64}"])
def test_an_unknown_image_changes_nothing(publish, image):
    with pytest.raises(workstead.NotFoundError, match=image):
        pins("a", backends=[Container(image=image)])
    assert workstead.Home().list() == []
    digest = publish("one")
    pins("a", backends=[Container(image="tiny")])
    with pytest.raises(workstead.NotFoundError, match=image):
        pins("a", backends=[Kernel(image=image)])
    assert pins("a") == [digest]


def test_templates_and_forks_carry_the_pin_and_hold_the_image(publish):
    home, old = workstead.Home(), publish("old")
    with workstead.open("origin", backends=[Container(image="tiny")]) as ws:
        publish("new")
        ws.save_template("base")
        ws.fork("fork").close()
    assert pins("fork") == pins("a", template="base") == [old]
    assert pins("b", template="base", backends=[Container(image="tiny")]) == [old]
    for name in home.list():
        with pytest.raises(workstead.BusyError, match=f"the workspace {name}"):
            home.delete_image(old)
        home.delete(name)
    with pytest.raises(workstead.BusyError, match=r"by the template default/base\."):
        home.delete_image(old)
    assert home.gc().images_deleted == []
    home.delete_template("base")
    assert home.gc().images_deleted == [old]
    assert [image.names for image in home.images()] == [("tiny",)]
    assert list(home.path.glob("images/users/*")) == []


def test_an_open_workspace_holds_the_image_that_it_was_opened_with(publish):
    publish("one")
    with workstead.open("a", backends=[Container(image="tiny")]):
        pins("a", backends=[Container()])
        with pytest.raises(workstead.BusyError, match="default/a"):
            workstead.Home().delete_image("tiny")
    workstead.Home().delete_image("tiny")


def test_a_delete_opens_no_workspace_that_never_had_the_image(home, publish):
    publish("one")
    pins("other")
    (home / "workspaces/default/other/workspace.db").write_text("damaged")
    workstead.Home().delete_image("tiny")
    assert workstead.Home().images() == []


def test_of_a_racing_delete_and_open_one_wins(publish):
    home = workstead.Home()

    def attempt(action, *arguments, **options):
        with suppress(workstead.BusyError, workstead.NotFoundError):
            action(*arguments, **options)

    for _ in range(8):
        publish("one")
        with ThreadPoolExecutor() as pool:
            opening = pool.submit(attempt, pins, "a", backends=[Container(image="tiny")])
            attempt(home.delete_image, "tiny")
            opening.result()
        assert len(home.list()) == len(home.images())
        attempt(home.delete, "a")


def test_an_archive_says_which_image_it_lacks(tmp_path, publish):
    digest = publish("one")
    with workstead.open("a", backends=[Container(image="tiny")]) as ws:
        ws.fs.write_text("kept", "yes")
    workstead.Home().archive("a", tmp_path / "a.workstead")
    elsewhere = workstead.Home(tmp_path / "elsewhere")
    assert digest in cli("unarchive", "a", tmp_path / "a.workstead", "--home", elsewhere.path).stderr.decode()
    with workstead.open("a", home=elsewhere.path) as ws:
        assert ws.fs.read_text("kept") == "yes"
        with pytest.raises(workstead.Error, match=f"pull REPOSITORY@{digest}"):
            ws.run("true")
    assert elsewhere.pull_image(tmp_path / "one") == digest
    with pytest.raises(workstead.BusyError, match="default/a"):
        elsewhere.delete_image(digest)


def test_the_command_line_gives_a_workspace_an_image(publish):
    old = publish("old")
    assert cli("image", "use", "tiny", "made").stdout.decode() == f"{old}\n"
    assert pins("made") == [old, old]
    pins("a", backends=[Container(image="tiny", memory=1 << 30)])
    new = publish("new")
    cli("image", "use", "tiny", "a")
    with workstead.open("a") as ws:
        assert [(backend.image, backend.memory) for backend in ws.runtime.backends] == [(new, 1 << 30)]
        assert b"is open" in cli("image", "use", old, "a").stderr
    pins("light", backends=[Shell()])
    assert b"no container" in cli("image", "use", "tiny", "light").stderr
    assert b"no image" in cli("image", "use", "absent", "never").stderr
    assert "default/never" not in workstead.Home().list()


@pytest.mark.parametrize("kind", [Container, Kernel])
@pytest.mark.parametrize("options", [{"image": "No"}, {"isolation": "vm"}, {"isolation": "gvisor", "gpus": "all"}])
def test_bad_options_are_refused(kind, options):
    with pytest.raises(workstead.InvalidArgumentError):
        kind(**options)
