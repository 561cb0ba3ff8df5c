"""Give a workspace an image, and leave its other settings as they are."""

from workstead._errors import InvalidArgumentError
from workstead._home.layout import Layout
from workstead._home.names import Name
from workstead._home.pins import pinning
from workstead._images import Images
from workstead._images.names import checked_reference, is_digest
from workstead._workspace import settings
from workstead._workspace.creation import create_workspace
from workstead._workspace.pinning import name_for


def use_image(layout: Layout, name: Name, image: str) -> str:
    """Pin what `image` means now on each of its containers and kernels, and return that. A missing one is made."""
    digest = Images(layout.path).resolve(image := checked_reference(image))
    # In this order, since whoever deletes an image holds the images, and then waits for its workspaces.
    with pinning(layout, name, [{"image": {"digest": digest, "name": None}}]):
        if not layout.folder(name).exists():
            create_workspace(layout, name, {})
        _store(layout, name, image, digest)
    return digest


def _store(layout: Layout, name: Name, image: str, digest: str) -> None:
    with layout.opened(name, alone=True) as store:
        if (backends := store.setting("backends")) is None:
            backends = settings.describe(settings.restore(None)[0])
        if not (entries := [entry for entry in backends if entry["kind"] in ("container", "kernel")]):
            raise InvalidArgumentError(f"{name} has no container to run an image. Open it with one in backends=.")
        pin = {"digest": digest, "name": name_for(layout, digest, backends) if is_digest(image) else image}
        for entry in entries:
            entry["options"]["image"] = digest
            entry["image"] = pin
        store.set_setting("backends", backends)
