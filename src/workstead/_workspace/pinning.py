"""Turn the names of images into digests, once."""

import copy
from collections.abc import Sequence

from workstead._home.layout import Layout
from workstead._home.pins import Described, pins_in
from workstead._images import Images
from workstead._images.names import is_digest
from workstead._runtime.backend import Backend
from workstead.backends import Container, Kernel


def pinned(layout: Layout, backends: Sequence[Backend], before: Described) -> list[Backend]:
    """Copies of those that have an image, with its digest. A name that was pinned `before` keeps that meaning."""
    earlier = [(entry["id"], entry["image"]) for entry in before or () if "image" in entry]
    meanings = {pin["name"]: pin["digest"] for _, pin in earlier}
    result = []
    for backend in backends:
        if isinstance(backend, Container | Kernel) and (image := backend.image) is not None:
            backend = copy.copy(backend)
            if is_digest(image):
                backend._image_name = backend._image_name or name_for(layout, image, before)
            else:
                if image not in meanings:
                    meanings[image] = Images(layout.path).resolve(image)
                own = (pin["digest"] for id, pin in earlier if (id, pin["name"]) == (backend.id, image))
                backend.image, backend._image_name = next(own, meanings[image]), image
        result.append(backend)
    return result


def name_for(layout: Layout, digest: str, before: Described) -> str | None:
    """Moving by digest to another of a name's images keeps the name, or the next open by name would move it again."""
    earlier = pins_in(before)
    if digest in earlier or not earlier:
        return earlier.get(digest)
    images = Images(layout.path)
    return next((name for name in earlier.values() if name and images.has_meant(name, digest)), None)
