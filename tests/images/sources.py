"""Small images to pull, written as OCI layouts."""

import gzip
import hashlib
import io
import json
import subprocess
import tarfile

from workstead._images import Images
from workstead._images.unpack import this_platform

HERE = this_platform().removeprefix("linux/")
_TYPES = "application/vnd.oci.image"


def entry(name, data=b"", **facts):
    info = tarfile.TarInfo(name)
    for fact, value in {"size": len(data), **facts}.items():
        setattr(info, fact, value)
    return info, io.BytesIO(data)


def blob(folder, data, kind):
    data = data if isinstance(data, bytes) else json.dumps(data).encode()
    digest = hashlib.sha256(data).hexdigest()
    (folder / "blobs/sha256").mkdir(parents=True, exist_ok=True)
    (folder / "blobs/sha256" / digest).write_bytes(data)
    return {"mediaType": f"{_TYPES}.{kind}", "digest": f"sha256:{digest}", "size": len(data)}


def manifest(folder, marker, entries=(), architecture=HERE):
    with tarfile.open(fileobj=(layer := io.BytesIO()), mode="w") as archive:
        for each in [entry("marker", marker), *entries]:
            archive.addfile(*each)
    config = {
        "os": "linux",
        "architecture": architecture,
        "config": {"Env": ["GREETING=a=b ü"]},
        "rootfs": {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(layer.getvalue()).hexdigest()}"]},
    }
    parts = {
        "schemaVersion": 2,
        "mediaType": f"{_TYPES}.manifest.v1+json",
        "config": blob(folder, config, "config.v1+json"),
        "layers": [blob(folder, gzip.compress(layer.getvalue(), mtime=0), "layer.v1.tar+gzip")],
    }
    return blob(folder, parts, "manifest.v1+json") | {"platform": {"os": "linux", "architecture": architecture}}


def index(folder, *manifests):
    (folder / "oci-layout").write_text('{"imageLayoutVersion": "1.0.0"}')
    (folder / "index.json").write_text(json.dumps({"schemaVersion": 2, "manifests": manifests}))
    return folder


def layout(folder, marker=b"one", **options):
    return index(folder, manifest(folder, marker, **options))


def for_platforms(folder, *architectures):
    manifests = [manifest(folder, each.encode(), architecture=each) for each in architectures]
    listed = {"schemaVersion": 2, "mediaType": f"{_TYPES}.index.v1+json", "manifests": manifests}
    return index(folder, blob(folder, listed, "index.v1+json"))


def skopeo(*arguments):
    subprocess.run(["skopeo", *map(str, arguments)], check=True, stdout=subprocess.DEVNULL)


def file_of(home, image, path="marker"):
    return (Images(home).unpacked(image).root / path).read_bytes()


def leftovers(home):
    return [path.name for path in home.glob("work/*/")] + Images(home).digests()
