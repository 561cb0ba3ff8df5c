"""Have the engine run one proved command, with every word quoted anew so that little rests on its parser."""

import time
from contextlib import suppress

from workstead._fs.sweep import read_files
from workstead._fs.view import View
from workstead._fs.volume import Spot
from workstead._runtime.job import UnforeseenError
from workstead._runtime.router.form import Call
from workstead._runtime.router.options import spell
from workstead._runtime.router.paths import is_plain, last_name
from workstead._worker.guard import INPUT, OUTPUT
from workstead.backends._shell.conversation import Conversation
from workstead.backends._shell.file_calls import LARGEST_FILE, content, locate_plainly
from workstead.backends._shell.programs.call import Answer
from workstead.backends._shell.sieve import batches, candidates
from workstead.backends._shell.simple_sed import simple_sed

_LARGEST_HANDED = 256 << 10


def run_in_engine(conversation: Conversation, view: View, cwd: str, call: Call, stdin: bytes) -> Answer:
    """What a command will surely read goes along with it, since each call back from the worker is a round trip."""
    if (files := candidates(view, cwd, call, conversation.check_alive)) is not None:
        return _search(conversation, view, cwd, call, files)
    if call.reads_input:
        return _filter(conversation, cwd, call, INPUT, stdin)
    if (file := _only_file(view, cwd, call)) is None:
        return _ask(conversation, cwd, call, spell(call), {})
    exit_code, output, errors = _filter(conversation, cwd, call, file.path, content(view, file))
    if not call.changes:
        return exit_code, output, errors
    if exit_code:
        raise UnforeseenError("it failed, and GNU may say so in other words")
    conversation.count_written(len(output))
    view.write(file, [output])
    view.stage.set_time(file.parent, time.time_ns())  # GNU puts a new file in its place
    return 0, b"", errors


def _search(conversation: Conversation, view: View, cwd: str, call: Call, files: list[tuple[str, Spot]]) -> Answer:
    options = [("-H", ""), *(option for option in call.options if option[0] != "-r" and option[0][1] != "-")]
    between = b"--\n" if call.flags & {"-A", "-B", "-C"} and "-l" not in call.flags else b""
    outputs, exit_code = list[bytes](), 1
    for batch in batches(files):
        held = {spot.path: data for spot, data in read_files(view, (spot for _, spot in batch))}
        words = spell(Call("grep", options, [name for name, _ in batch]))
        code, output, errors = _ask(conversation, cwd, call, words, held)
        if errors or code > 1:
            raise UnforeseenError("it failed, and GNU may say so in other words")
        exit_code = min(exit_code, code)
        outputs += [output] * bool(output)
        if sum(map(len, outputs)) > LARGEST_FILE:
            raise UnforeseenError("its output is too large for the isolate")
    return exit_code, between.join(outputs), b""


def _only_file(view: View, cwd: str, call: Call) -> Spot | None:
    """If the command filters one small, ordinary file. Of those, only `sed -i` also changes it."""
    if call.watch is None or len(call.paths) != 1 or call.walks:
        return None
    with suppress(OSError):
        node = (spot := locate_plainly(view, cwd, call.paths[0])).node
        is_replaceable = node.links == 1 and node.mode & 0o200 and spot.parent.mode & 0o300 == 0o300
        is_ordinary = spot.volume is view.stage and node.is_file and node.mode & 0o400
        if is_ordinary and node.size <= _LARGEST_HANDED and (is_replaceable or not call.changes):
            return spot
    return None


def _filter(conversation: Conversation, cwd: str, call: Call, path: bytes, data: bytes) -> Answer:
    """It changes nothing: `sed -i` prints what the file should become."""
    if call.program == "sed" and (output := simple_sed(call, data)) is not None:
        return 0, output, b""
    options = [option for option in call.options if not call.changes or option[0] != "-i"]
    return _ask(conversation, cwd, call, spell(Call(call.program, options, call.operands)), {path: data})


def _ask(conversation: Conversation, cwd: str, call: Call, words: list[str], held: dict[bytes, bytes]) -> Answer:
    script = " ".join("'" + word.replace("'", "'\\''") + "'" for word in words) + f" > {OUTPUT.decode()}"
    if INPUT in held:
        script += f" < {INPUT.decode()}"
    directories = {last_name(path) for path in call.paths if call.needs_directories or path.endswith("/")}
    errors = set()
    if call.when_missing and not call.stops_when_missing:
        missing = (call.when_missing.format(path) for path in call.paths if is_plain(path))
        errors = {f"{call.program}: {subject}: No such file or directory" for subject in missing}
    return conversation.run_guarded(script, cwd, (held, call.watch, directories, errors))
