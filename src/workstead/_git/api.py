"""`ws.git`."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

from workstead._errors import GitError, InvalidArgumentError
from workstead._fs.paths import to_text
from workstead._fs.view import View
from workstead._git import cli
from workstead._git.call import Call
from workstead._git.callers import Caller
from workstead._git.commands import log as log_command
from workstead._git.commands.network import directory_for
from workstead._git.forms import NETWORK_COMMANDS, READING_COMMANDS, Arguments, UnsupportedError
from workstead._git.output.pretty import Described
from workstead._git.pathspec import Pathspec
from workstead._git.state import State

Path = str | os.PathLike[str]
Auth = tuple[str, str] | None


@dataclass(frozen=True)
class FileStatus:
    """The letters are those of `git status --short`: `M`, `A`, `D`, `R`, `T`, `?`, or a space."""

    path: str  # from the top of the repository
    staged: str
    unstaged: str
    renamed_from: str | None = None


@dataclass(frozen=True)
class Commit:
    id: str
    parents: list[str]
    author: str
    email: str
    at: int  # seconds since 1970
    message: str


@dataclass(frozen=True)
class GitResult:
    exit_code: int
    stdout: str  # bytes that are not UTF-8 are surrogates
    stderr: str
    notices: list[str]


class Git:
    """Git on the workspace's files, with no container. `repo` is any directory inside a repository.

        ws.git.clone("https://example.com/acme/shop.git", "shop")
        ws.fs.write_text("shop/NOTES.md", "Totals are off by one.\\n")
        ws.git.add(repo="shop")
        ws.git.commit("Add notes", repo="shop")

    A call that fails raises `GitError` and changes nothing, except that a `pull` keeps what it fetched.
    Remotes are reached from the host, and only at URLs that the application itself has given, since the agent can
    write any URL into `.git/config`.
    """

    def __init__(self, caller: Caller) -> None:
        self._caller = caller

    def cli(
        self, argv: Sequence[str], *, cwd: Path = ".", env: Mapping[str, str] | None = None, auth: Auth = None
    ) -> GitResult:
        """Run a command line, without the word `git`. A failure is an exit code, as it is from git."""
        try:
            return self._run(argv, cwd, env or {}, auth)
        except GitError as error:
            return GitResult(128, "", f"fatal: {error}\n", [])

    def init(self, path: Path = ".", *, branch: str | None = None) -> None:
        self._do(".", "init", *_option("--initial-branch", branch), "--", path)

    def clone(
        self,
        url: str,
        path: Path | None = None,
        *,
        branch: str | None = None,
        depth: int | None = None,
        auth: Auth = None,
    ) -> str:
        """Clone an HTTP URL or an artifact, and return the directory. `auth`, a user and a token, is never stored."""
        path = directory_for(url) if path is None else os.fspath(path)
        self._do(".", "clone", *_option("--branch", branch), *_option("--depth", depth), "--", url, path, auth=auth)
        return path

    def fetch(self, remote: str | None = None, *, repo: Path = ".", prune: bool = False, auth: Auth = None) -> None:
        """`remote` is a name or a URL; by default the branch's own, or `origin`."""
        self._do(repo, "fetch", *_flag("--prune", prune), "--", *filter(None, [remote]), auth=auth)

    def pull(
        self, remote: str | None = None, branch: str | None = None, *, repo: Path = ".", auth: Auth = None
    ) -> None:
        """Fetch, and fast-forward. Branches that have diverged are an error."""
        self._do(repo, "pull", "--", *_remote_and(remote, branch), auth=auth)

    def push(
        self,
        remote: str | None = None,
        branch: str | None = None,
        *,
        repo: Path = ".",
        force: bool = False,
        set_upstream: bool = False,
        auth: Auth = None,
    ) -> None:
        flags = [*_flag("--force", force), *_flag("--set-upstream", set_upstream)]
        self._do(repo, "push", *flags, "--", *_remote_and(remote, branch), auth=auth)

    def status(self, *, repo: Path = ".") -> list[FileStatus]:
        """Each path that is staged, changed or untracked, sorted."""
        with self._reading(repo, "status") as (call, _):
            state = State(call.repo, Pathspec(), "all")
        found = {change.path: [b" ", change.letter, None] for change in state.unstaged}
        for change in state.staged:
            found.setdefault(change.path, [b" ", b" ", None])[::2] = change.letter, change.renamed_from
        rows = [(path, *rest) for path, rest in found.items()] + [(path, b"?", b"?", None) for path in state.untracked]
        texts: list[list[Any]] = [[part and to_text(part) for part in row] for row in rows]
        return [FileStatus(*row) for row in sorted(texts)]

    def diff(
        self, *revisions: str, paths: Sequence[Path] = (), cached: bool = False, stat: bool = False, repo: Path = "."
    ) -> str:
        flags = [*_flag("--cached", cached), *_flag("--stat", stat)]
        return self._do(repo, "diff", *flags, *map(_operand, revisions), "--", *_several(paths))

    def log(
        self, revision: str | None = None, *, paths: Sequence[Path] = (), limit: int | None = None, repo: Path = "."
    ) -> list[Commit]:
        """Newest first. `revision` may be a range, such as `main..topic`."""
        start = [_operand(revision)] if revision else []
        words = [*_option("--max-count", limit), *start, "--", *_several(paths)]
        with self._reading(repo, "log", *words) as (call, parsed):
            shas = log_command.select(call.repo, parsed)[0] if revision or call.repo.head else []
            return [_commit(Described(call.repo, sha)) for sha in shas]

    def show(self, revision: str = "HEAD", *, repo: Path = ".") -> str:
        """A commit with its patch, or with `revision:path` a file."""
        return self._do(repo, "show", _operand(revision), "--")

    def add(self, *paths: Path, repo: Path = ".", force: bool = False) -> None:
        """Stage these paths, or with none, every change."""
        self._do(repo, "add", "--all", *_flag("--force", force), "--", *paths)

    def rm(self, *paths: Path, repo: Path = ".", cached: bool = False, force: bool = False) -> None:
        self._do(repo, "rm", "-r", *_flag("--cached", cached), *_flag("--force", force), "--", *paths)

    def commit(
        self,
        message: str,
        *,
        repo: Path = ".",
        all: bool = False,
        amend: bool = False,
        allow_empty: bool = False,
        no_verify: bool = False,
        author: tuple[str, str] | None = None,
    ) -> str:
        """Commit what is staged, and return the commit's id. `author` is a name and an email."""
        flags = [*_flag("--all", all), *_flag("--amend", amend), *_flag("--allow-empty", allow_empty)]
        flags += _flag("--no-verify", no_verify)
        if amend and author:
            raise InvalidArgumentError("An amended commit keeps its author. To change that, reset and commit anew.")
        env = author_variables(author)
        made: list[bytes | None] = []
        argv = ["commit", "--quiet", *flags, f"--message={message}"]
        if self._run(argv, repo, env, None, lambda call: made.append(call.repo.head)).exit_code:
            raise GitError("There is nothing to commit. Stage changes with add(), or pass allow_empty=True.")
        return to_text(made[0] or b"")

    def branch(self, name: str, start: str | None = None, *, repo: Path = ".") -> None:
        self._do(repo, "branch", "--", name, *filter(None, [start]))

    def checkout(self, revision: str, *, create: bool = False, repo: Path = ".") -> None:
        """Switch to a branch or a commit; with `create`, to a new branch."""
        self._do(repo, "checkout", *(["-b", revision] if create else [_operand(revision), "--"]))

    def restore(self, *paths: Path, staged: bool = False, source: str | None = None, repo: Path = ".") -> None:
        self._do(repo, "restore", *_flag("--staged", staged), *_option("--source", source), "--", *paths)

    def reset(self, revision: str = "HEAD", *, mode: str = "mixed", repo: Path = ".") -> None:
        """`mode` is `soft`, `mixed` or `hard`."""
        self._do(repo, "reset", f"--{mode}", _operand(revision), "--")

    def rev_parse(self, revision: str = "HEAD", *, repo: Path = ".") -> str:
        return self._do(repo, "rev-parse", _operand(revision)).strip()

    def ls_files(self, *paths: Path, repo: Path = ".") -> list[str]:
        return self._do(repo, "ls-files", "-z", "--", *paths).split("\0")[:-1]

    def _do(self, cwd: Path, *argv: Path, auth: Auth = None) -> str:
        result = self._run([os.fspath(word) for word in argv], cwd, {}, auth)
        self._tell(result.notices)
        return result.stdout

    def _run(
        self,
        argv: Sequence[str],
        cwd: Path,
        env: Mapping[str, str],
        auth: Auth,
        then: Callable[[Call], None] | None = None,
    ) -> GitResult:
        if isinstance(argv, str) or not all(isinstance(word, str) and "\0" not in word for word in argv):
            raise InvalidArgumentError("argv is a list of strings, such as ['status', '--short'].")
        with explained():
            arguments = Arguments(argv)
            network = self._caller.network(arguments, auth)
            with self._step(arguments) as view:
                call = self._caller.call(view, view.locate(cwd).path, env)
                call.network = network
                exit_code = cli.run(call, arguments)
                if then is not None:
                    then(call)
            network.remember()
            if call.afterwards is not None:
                with self._caller.writing("git", arguments.command) as view:
                    later = call.continued(view)
                    with cli.session(later, arguments, enter=False):
                        call.afterwards(later)
        return GitResult(exit_code, to_text(bytes(call.stdout)), to_text(bytes(call.stderr)), call.notices)

    def _step(self, arguments: Arguments) -> AbstractContextManager[View]:
        if arguments.command in READING_COMMANDS:
            return nullcontext(self._caller.reading())
        return self._caller.writing("git", arguments.command, at_length=arguments.command in NETWORK_COMMANDS)

    @contextmanager
    def _reading(self, cwd: Path, *argv: Path) -> Iterator[tuple[Call, Arguments]]:
        view = self._caller.reading()
        with explained():
            call = self._caller.call(view, view.locate(cwd).path, {})
            arguments = Arguments([os.fspath(word) for word in argv])
            with cli.session(call, arguments):
                yield call, arguments
        self._tell(call.notices)

    def _tell(self, notices: list[str]) -> None:
        for notice in notices:
            self._caller.notice(notice)


@contextmanager
def explained() -> Iterator[None]:
    try:
        yield
    except UnsupportedError as error:
        raise GitError(f"{error}. Real git, in the container backend, can do this.") from None


def author_variables(author: tuple[str, str] | None) -> dict[str, str]:
    if author and not (isinstance(author, tuple | list) and [type(part) for part in author] == [str, str]):
        raise InvalidArgumentError("author is a name and an email, as in ('Dev', 'dev@example.com').")
    return dict(zip(("GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL"), author, strict=True)) if author else {}


def _commit(found: Described) -> Commit:
    author = found.author
    parents = [sha.decode() for sha in found.parents]
    return Commit(
        found.sha.decode(), parents, to_text(author.name), to_text(author.email), author.seconds, to_text(found.message)
    )


def _flag(name: str, is_set: bool) -> list[str]:
    return [name] if is_set else []


def _option(name: str, value: object) -> list[str]:
    return [] if value is None else [f"{name}={value}"]


def _operand(revision: str) -> str:
    if revision.startswith("-"):
        raise InvalidArgumentError(f"{revision!r} is not a revision.")
    return revision


def _remote_and(remote: str | None, branch: str | None) -> list[str]:
    return [remote or "origin", branch] if branch else [remote] if remote else []


def _several(paths: Sequence[Path]) -> Sequence[Path]:
    return [paths] if isinstance(paths, str | os.PathLike) else paths
