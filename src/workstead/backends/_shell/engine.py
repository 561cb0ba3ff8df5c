"""Have the engine run one proved command, with every word quoted anew so that little rests on its parser."""

from workstead._fs.view import View
from workstead._runtime.router.form import Call
from workstead._runtime.router.options import spell
from workstead._runtime.router.paths import is_plain, last_name
from workstead._worker.guard import INPUT, OUTPUT
from workstead.backends._shell.conversation import Conversation
from workstead.backends._shell.programs.call import Answer
from workstead.backends._shell.sieve import candidates


def run_in_engine(conversation: Conversation, view: View, cwd: str, call: Call, stdin: bytes) -> Answer:
    words, held = spell(call), {}
    if (files := candidates(view, cwd, call, conversation.check_alive)) is not None:
        if not files:
            return 1, b"", b""
        options = [option for option in call.options if option[0] != "-r" and not option[0].startswith("--")]
        words = spell(Call("grep", [("-H", ""), *options], [name for name, _, _ in files]))
        held = {path: data for _, path, data in files}
    script = " ".join("'" + word.replace("'", "'\\''") + "'" for word in words) + f" > {OUTPUT.decode()}"
    if call.reads_input:
        script += f" < {INPUT.decode()}"
        held[INPUT] = stdin
    directories = {last_name(path) for path in call.paths if call.needs_directories or path.endswith("/")}
    errors = set()
    if call.when_missing and not call.stops_when_missing:
        missing = (call.when_missing.format(path) for path in call.paths if is_plain(path))
        errors = {f"{call.program}: {subject}: No such file or directory" for subject in missing}
    return conversation.run_guarded(script, cwd, (held, call.watch, directories, errors))
