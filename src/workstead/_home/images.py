"""Add images to a home, and take them away."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice

from workstead._errors import BusyError, InvalidArgumentError
from workstead._home import pins
from workstead._home.layout import Layout
from workstead._host.directory import make_private
from workstead._images import Images
from workstead._images.build import Recipe
from workstead._images.names import checked_name, checked_reference
from workstead._images.sources import source_of
from workstead._images.tools import TO_BUILD, TO_PULL, Tools, announce, require
from workstead._images.unpack import DRAFT, manifest_digest, unpack

_USERS_NAMED = 10


@dataclass(frozen=True)
class ImageInfo:
    """An image in a home, from `Home.images`."""

    digest: str
    names: tuple[str, ...]  # none, once they have all gone to newer images
    size: int  # bytes on disk


def listing(layout: Layout) -> list[ImageInfo]:
    if not (images := Images(layout.path)).path.exists():
        return []
    with images.hold():
        names = images.names()
        found = [
            ImageInfo(digest, tuple(name for name in names if names[name] == digest), images.facts(digest)["size"])
            for digest in images.digests()
        ]
    return sorted(found, key=lambda image: (not image.names, image.names))


def pull(layout: Layout, given: str | os.PathLike[str], name: str | None, plain_http: bool) -> str:
    require(TO_PULL)
    source = source_of(given, plain_http)
    name = source.default_name() if name is None else _chosen_name(name)
    with _workshop(layout) as (images, tools):
        announce(f"Pulling {source.called}")
        digest = source.digest(tools)
        with images.hold(alone=True):
            if images.has(digest):
                images.give_name(name, digest)
                return digest
        source.copy(tools, digest)
        return _finish(images, tools, digest, name, source.called)


def build(
    layout: Layout,
    name: str,
    context: str | os.PathLike[str],
    dockerfile: str | os.PathLike[str] | None,
    args: Mapping[str, str],
) -> str:
    require(TO_BUILD)
    name, recipe = _chosen_name(name), Recipe(context, dockerfile, args)
    with _workshop(layout) as (images, tools):
        recipe.build(tools, images, name)
        return _finish(images, tools, manifest_digest(tools.bench / DRAFT), name, name)


def delete(layout: Layout, name_or_digest: str) -> None:
    images, reference = Images(layout.path), checked_reference(name_or_digest)
    images.resolve(reference)  # before the lock, which needs a folder
    with images.hold(alone=True):
        digest, names = images.resolve(reference), images.names()
        if reference in names and list(names.values()).count(digest) > 1:
            images.set_names({name: names[name] for name in names if name != reference})
            return
        if users := list(islice(pins.users(layout, digest), _USERS_NAMED + 1)):
            who = ", ".join(users[:_USERS_NAMED]) + (" and others" if users[_USERS_NAMED:] else "")
            raise BusyError(f"The image {reference} is in use by {who}. Delete those, or give them another image.")
        images.set_names({name: names[name] for name in names if names[name] != digest})
        layout.discard(images.folder(digest))


def collect(layout: Layout) -> Iterator[tuple[str, int]]:
    """Delete the images that have neither a name nor a user, and yield the digest and size of each."""
    images = Images(layout.path)
    for digest in images.digests():
        with images.hold(alone=True):
            if not images.has(digest) or digest in images.names().values() or any(pins.users(layout, digest)):
                continue
            size = images.facts(digest)["size"]
            layout.discard(images.folder(digest))
        yield digest, size
    pins.forget_deleted(layout)


def _chosen_name(name: str) -> str:
    if "@" in (name := checked_name(name)):
        raise InvalidArgumentError(
            f"{name} cannot be given as a name: its digest would not be checked. Leave that out."
        )
    return name


@contextmanager
def _workshop(layout: Layout) -> Iterator[tuple[Images, Tools]]:
    make_private((images := Images(layout.path)).path)
    layout.clear_workbenches()  # what a crashed pull left may be gigabytes
    with layout.workbench() as bench:
        (bench / DRAFT).mkdir(0o700)
        yield images, Tools(bench)


def _finish(images: Images, tools: Tools, digest: str, name: str, called: str) -> str:
    unpack(tools, called)
    with images.hold(alone=True):
        images.add(digest, tools.bench / DRAFT)
        images.give_name(name, digest)
    return digest
