"""Published projects to work on, downloaded once with pip."""

import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

CACHE = Path(__file__).resolve().parent.parent / ".cache"


def fetch_source(name: str, version: str, sha256: str) -> Path:
    """The folder that holds the release's unpacked source distribution."""
    source = CACHE / f"{name}-{version}"
    if source.exists():
        return source
    print(f"Downloading the source of {name} {version} with pip, into {CACHE.name}/", file=sys.stderr)
    CACHE.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
        # pip runs an sdist's build code to read its metadata, but checks the hash first.
        Path(scratch, "wanted.txt").write_text(f"{name}=={version} --hash=sha256:{sha256}\n")
        download = ["download", "--no-deps", "--no-binary", name, "--requirement", "wanted.txt"]
        pip = subprocess.run([sys.executable, "-m", "pip", *download], cwd=scratch, capture_output=True, text=True)
        if pip.returncode:
            sys.exit(f"{pip.stderr}pip could not download {name} {version}. Check the network, then try again.")
        with tarfile.open(Path(scratch, f"{source.name}.tar.gz")) as archive:
            archive.extraction_filter = getattr(tarfile, "data_filter", None)  # new in Python 3.11.4
            archive.extractall(scratch)
        Path(scratch, source.name).rename(source)
    return source
