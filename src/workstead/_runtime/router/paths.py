"""The paths that the engine, which resolves dots without looking at the files, resolves as Linux does."""

from workstead._runtime.router.form import UnprovedError, shown

_DURABLE = ("/workspace/", "/home/agent/")
_ENGINES_OWN = ("dev", "proc", ".held-")  # it may answer for these without asking
_LONGEST, _DEEPEST = 1000, 40


def check_path(path: str) -> None:
    if not path or path[0] == "-" or not path.isprintable() or len(path) > _LONGEST or path.count("/") > _DEEPEST:
        raise UnprovedError(f"the path {shown(path)} is unusual")
    if path[0] == "/" and not (path + "/").startswith(_DURABLE):
        raise UnprovedError(f"it uses {shown(path)}, outside the durable trees")
    names = path.removeprefix("/").removesuffix("/").split("/")
    while names and names[0] in (".", ".."):
        del names[0]
    if "" in names or "." in names or ".." in names:
        raise UnprovedError(f"the path {shown(path)} has dots or a doubled slash within it")
    if names and "../" in path and names[0].startswith(_ENGINES_OWN):
        raise UnprovedError(f"{shown(path)} may be outside the durable trees")


def last_name(path: str) -> str:
    return path.removesuffix("/").rpartition("/")[2]


def is_plain(path: str) -> bool:
    """Whether GNU's programs would print it in a message with no quoting of their own."""
    return len(path) < 200 and not path.strip("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-./")
