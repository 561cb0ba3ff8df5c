"""`git`. It reaches remotes through the workspace's proxy."""

from functools import partial

from workstead._errors import GitError
from workstead._fs.paths import is_within, to_bytes
from workstead._git import cli
from workstead._git.call import Call
from workstead._git.forms import Arguments, UnsupportedError
from workstead._git.proxied import ThroughProxy
from workstead._runtime.job import UnforeseenError
from workstead.backends._shell.programs.call import Answer, ProgramCall


def run(program: ProgramCall) -> Answer:
    call = Call(program.view, to_bytes(program.cwd), program.env, exact=program.exact, check_alive=program.check_alive)
    if way_out := program.way_out:
        call.network = ThroughProxy(partial(way_out.connect, None), way_out.largest_file)
        call.escape = way_out.escape
    try:
        arguments = Arguments(program.args)
        with program.view.stage.all_or_nothing():
            exit_code = cli.run(call, arguments)
            if program.output and "repo" in vars(call) and _is_looked_at(call, program.output):
                raise UnsupportedError("its output goes to a file that it reads")
        if call.afterwards is not None:
            later = call.continued(program.view)
            with program.view.stage.all_or_nothing(), cli.session(later, arguments, enter=False):
                call.afterwards(later)
    except (GitError, OSError) as error:
        cause = f"{error.filename}: {error.strerror}" if isinstance(error, OSError) else str(error)
        if program.exact:
            raise UnforeseenError(f"only real git can be sure of this ({cause})") from None
        remedy = ". The container backend has real git" if isinstance(error, UnsupportedError) else ""
        answer = 128, b"", f"fatal: {cause}{remedy}\n".encode(errors="surrogateescape")
    else:
        answer = exit_code, bytes(call.stdout), bytes(call.stderr)
    for notice in call.notices:
        program.notice(notice)
    return answer


def _is_looked_at(call: Call, path: bytes) -> bool:
    """Real git writes as it goes, and would read some of that back."""
    top, git = call.repo.work.top.path, call.repo.git.top.path
    return is_within(path, git) or (is_within(path, top) and path[len(top) + 1 :] in call.repo.index.files)
