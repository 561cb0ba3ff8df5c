"""Read the host's Container Device Interface specifications, as `nvidia-ctk cdi generate` writes them."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from workstead._errors import UnavailableError
from workstead.backends._container.gpus.needs import Needs, require_known

FOLDERS = ("/etc/cdi", "/var/run/cdi")  # where both name a device, the second holds
REGENERATE = "After the driver has changed, run `sudo nvidia-ctk cdi generate --output=/etc/cdi/nvidia.yaml`."
_KIND = "nvidia.com/gpu"


def names() -> list[str]:
    return list(_devices())


def needs_of(names: Sequence[str]) -> Needs | None:
    """None if there is no specification. Its hooks are not run: all they do for computing is link the libraries."""
    if not (devices := _devices()):
        return None
    require_known(names, devices)
    needs = Needs({}, [], {})
    for part in (part for name in names for part in devices[name]):
        needs.devices.update(part.devices)
        needs.files.extend(part.files)
        needs.variables.update(part.variables)
    return needs


def _devices() -> dict[str, tuple[Needs, Needs]]:
    """By name: what all the devices of its specification need, and what it needs itself."""
    found = {}
    for path in (path for folder in FOLDERS for path in sorted(Path(folder).glob("*"))):
        if path.suffix not in (".json", ".yaml"):
            continue
        with _reading(path):
            text = path.read_text("utf-8-sig")
            if _KIND in text and (specification := _parse(text, path.suffix))["kind"] == _KIND:
                common = _needs(specification.get("containerEdits") or {})
                for device in specification["devices"]:
                    found[str(device["name"])] = (common, _needs(device["containerEdits"]))
    return found


def _needs(edits: dict[str, Any]) -> Needs:
    return Needs(
        {node["path"]: node.get("hostPath") or node["path"] for node in edits.get("deviceNodes") or ()},
        [mount["hostPath"] for mount in edits.get("mounts") or ()],
        dict(variable.split("=", 1) for variable in edits.get("env") or ()),
    )


def _parse(text: str, suffix: str) -> Any:
    if suffix == ".json":
        return json.loads(text)
    try:
        import yaml
    except ImportError:
        raise UnavailableError("GPUs need PyYAML here. Install it: `pip install 'workstead[gpu]'`.") from None
    try:
        return yaml.safe_load(text)
    except yaml.YAMLError as error:
        raise ValueError("it is not YAML") from error


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        why = error.strerror if isinstance(error, OSError) else f"{type(error).__name__}: {error}"
        raise UnavailableError(f"The CDI specification {path.name} cannot be read ({why}). {REGENERATE}") from None
