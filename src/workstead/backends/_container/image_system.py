"""What the container sees of a system when it runs on an image."""

from collections.abc import Iterable
from pathlib import Path

from workstead.backends._container import lending
from workstead.backends._container.contents import NOT_THE_IMAGES, Contents
from workstead.backends._container.layout import amended_folder, mounts_around
from workstead.backends._container.system import GENERATED, OWN, USER_ID, System, git_script, own_files, script

_BUNDLES = ("/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem")


def image_system(contents: Contents, home: Path, shown: Iterable[str]) -> System:
    """`shown` are the further paths at which something of the host's will be mounted."""
    loans = [lending.python()]
    amended = {"/etc": amended_folder(contents, "/etc", _in_etc(contents))}
    shells = {} if contents.is_program("/bin/sh") else {"sh": b'#!/bin/bash\nexec -a sh /bin/bash "$@"\n'}
    if not contents.has_bash:
        loans.append(lending.bash())
        shells = {name: lending.shell_script(name) for name in (*shells, "bash")}
    if shells:
        amended["/bin"] = amended_folder(contents, "/bin", shells)
    if not contents.is_program("/usr/bin/env"):
        loans.append(lending.env())

    mounts = mounts_around(contents, {*NOT_THE_IMAGES, *shown}, amended)
    files = own_files(home, filter(None, map(contents.file, _BUNDLES)))
    for loan in loans:
        mounts += loan.mounts
        files |= loan.files
    if contents.which("python3") and not contents.which("python"):
        files[f"{OWN}/bin/python"] = script('exec python3 "$@"')
    if git := contents.which("git"):
        files[f"{OWN}/git/bin/git"] = git_script(git)
    return System(mounts, files, loans[0].command)


def _in_etc(contents: Contents) -> dict[str, bytes | None]:
    ours = {path.removeprefix("/etc/"): text.encode() for path, text in GENERATED.items()}
    files: dict[str, bytes | None] = dict(ours)
    for name in ("passwd", "group"):
        agent, _, nobody = ours[name].partition(b"\n")
        theirs = [line for line in contents.read(f"/etc/{name}").splitlines() if not _is_agents(line)]
        files[name] = b"\n".join([agent, *(theirs or nobody.splitlines()), b""])
    files["gitconfig"] = ours["gitconfig"] + contents.read("/etc/gitconfig").removeprefix(b"\xef\xbb\xbf")
    if contents.file("/etc/pip.conf"):
        del files["pip.conf"]
    # Names are the proxy's to resolve. And what the second lists would be loaded into the supervisor too.
    return files | {"resolv.conf": None, "ld.so.preload": None}


def _is_agents(entry: bytes) -> bool:
    fields = entry.split(b":")
    return fields[0] == b"agent" or fields[2:3] == [b"%d" % USER_ID]
