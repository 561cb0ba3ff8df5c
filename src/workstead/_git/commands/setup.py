"""`git init`, `git config` and `git remote`."""

from workstead._errors import GitError
from workstead._fs import operations
from workstead._fs.paths import to_bytes, to_text
from workstead._fs.view import DIRECTORY_MODE
from workstead._git.call import Call
from workstead._git.forms import Arguments, UnsupportedError
from workstead._git.repository import Repository
from workstead._git.settings import GLOBAL, USER_FOLDER, Settings, user_file
from workstead._git.storage import config as config_file
from workstead._git.storage import refs
from workstead._git.text import encoded

_NEW_CONFIG = "[core]\n\trepositoryformatversion = 0\n\tfilemode = true\n\tbare = false\n\tlogallrefupdates = true\n"


def init(call: Call, arguments: Arguments) -> None:
    if len(arguments.names) > 1:
        raise GitError("git init takes one directory")
    if call.exact:
        raise UnsupportedError("real git copies its sample hooks into a new repository")
    repo = new_repository(call, arguments.names[0] if arguments.names else ".", arguments.value("--initial-branch"))
    call.report(b"Initialized empty Git repository in %s/" % repo.git.top.path)


def new_repository(call: Call, path: str, branch: str | None) -> Repository:
    """The call goes on inside it."""
    view = call.view.starting_at(call.cwd)
    operations.mkdir(view, path, parents=True, exist_ok=True)
    top = view.locate(path)
    if (git := view.child(top, b".git")).found is not None:
        raise GitError(f"{to_text(top.path)} is a repository already")
    name = to_bytes(branch or Settings(call, None)["init.defaultbranch"] or "")
    if not refs.is_valid(refs.HEADS + name):
        raise GitError(f"invalid initial branch name: '{to_text(name)}'")
    call.cwd = top.path
    repo = call.repo = Repository(call, top, view.create(git, DIRECTORY_MODE))
    for folder in (b"hooks", b"info", b"objects/info", b"objects/pack", b"refs/heads", b"refs/tags"):
        repo.git.make(folder)
    repo.save_config(_NEW_CONFIG)
    repo.refs.point(b"HEAD", refs.HEADS + name)
    return repo


def config(call: Call, arguments: Arguments) -> int:
    scope, action = arguments.one_of("--global", "--local"), arguments.one_of("--get", "--unset", "--list")
    names = arguments.names
    if len(names) not in {None: (1, 2), "--list": (0,)}.get(action, (1,)) or arguments.options_follow_operands:
        raise UnsupportedError("this form of git config is not supported")
    if scope == "--global" and user_file(call, USER_FOLDER + b"config"):
        raise UnsupportedError("there is a second global configuration file")
    text = user_file(call, GLOBAL) if scope == "--global" else call.repo.config_text
    if len(names) == 2:
        _save(call, scope, config_file.with_value(text, *names))
        return 0
    found = [(line.key, line.value) for line in config_file.parse(text) if line.key]
    if not scope and action != "--unset":
        found = call.repo.settings.in_order
    if action == "--list":
        if not found:
            raise GitError("there is no configuration to list")
        call.print(*(encoded(key if value is None else f"{key}={value}") for key, value in found))
        return 0
    key = config_file.canonical(names[0])
    values = [value for other, value in found if other == key]
    if action != "--unset":
        call.print(*(encoded(value or "") for value in values[-1:]))
        return int(not values)
    if len(values) != 1 or "#" in text or ";" in text:
        call.doubt("git leaves the file alone, or keeps a section with comments")
    if len(values) == 1:
        _save(call, scope, config_file.without(text, *key.rsplit(".", 1)))
    return 0 if len(values) == 1 else 5


def _save(call: Call, scope: str | None, text: str) -> None:
    if scope == "--global":
        call.view.write(call.view.locate(GLOBAL), [encoded(text)])
    else:
        call.repo.save_config(text)


def remote(call: Call, arguments: Arguments) -> None:
    repo = call.repo
    urls = remotes(repo)
    match arguments.names:
        case []:
            for name, url in sorted(urls.items()):
                lines = [f"{name}\t{url} ({use})" for use in ("fetch", "push")] if "--verbose" in arguments else [name]
                call.print(*map(encoded, lines))
        case ["add", name, url] if name not in urls:
            add_remote(repo, name, stored_url(repo, name, url))
        case ["get-url", name] if name in urls:
            call.print(encoded(urls[name]))
        case ["set-url", name, url] if name in urls:
            repo.configure(f"remote.{name}.url", stored_url(repo, name, url))
        case ["remove" | "rm", name] if name in urls:
            _remove_remote(repo, name)
        case ["add" | "get-url" | "set-url" | "remove" | "rm", name, *_]:
            raise GitError(f"remote {name} already exists" if name in urls else f"no such remote: '{name}'")
        case _:
            raise UnsupportedError("this form of git remote is not supported")


def stored_url(repo: Repository, name: str, url: str) -> str:
    """The application's URL is noted as trusted, and its credentials are kept from the agent."""
    if repo.call.network is None:
        return url
    from workstead._git.transport import remote_key

    return repo.call.network.admit(url, remote_key(repo, name))


def remotes(repo: Repository) -> dict[str, str]:
    keys = [key for key, _ in repo.settings.in_order if key.startswith("remote.") and key.count(".") > 1]
    urls = {key[7:-4]: repo.settings[key] or "" for key in keys if key.endswith(".url")}
    names = {key[7:].rpartition(".")[0] for key in keys}
    if urls.keys() != names or len(urls) != sum(key.endswith(".url") for key in keys):
        repo.call.doubt("a remote has no URL, or several")
    return urls


def add_remote(repo: Repository, name: str, url: str, branch: str = "*") -> None:
    if "/" in name or not refs.is_valid(refs.REMOTES + to_bytes(name) + b"/branch") or not url:
        raise GitError(f"'{name}' is not a valid remote name, or its URL is empty")
    repo.configure(f"remote.{name}.url", url)
    repo.configure(f"remote.{name}.fetch", f"+refs/heads/{branch}:refs/remotes/{name}/{branch}")


def _remove_remote(repo: Repository, name: str) -> None:
    repo.require_no_hooks()
    if not repo.tracks_by_name(name):
        raise UnsupportedError(f"the remote {name} is set up in an unusual way")
    text = config_file.without(repo.config_text, f"remote.{name}")
    for line in list(config_file.parse(text)):
        if line.section.startswith("branch.") and line.key == f"{line.section}.remote" and line.value == name:
            text = config_file.without(config_file.without(text, line.section, "remote"), line.section, "merge")
    tracking = repo.refs.names(refs.REMOTES + to_bytes(name) + b"/")
    if not all(map(repo.refs.get, tracking)):
        repo.call.doubt("git leaves a broken ref behind")
    for ref in tracking:
        repo.refs.delete(ref)
    repo.save_config(text)
