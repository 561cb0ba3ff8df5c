"""In the container the kernel enforces some of the policy, and tells only the program. Pass on what can be told."""

import posixpath
import re
import signal

from workstead._policy.rules import UNLIMITED
from workstead._runtime.job import Job

_COMPLAINT = re.compile(rb"Read-only file system|Device or resource busy|EROFS|EBUSY")
_TOO_LARGE = re.compile(rb"File size limit exceeded|File too large|EFBIG")
_WORD = re.compile(rb"[^\s'\"`:,()]+")
_SEARCHED = 1 << 16  # the end of each stream


def report(job: Job, exit_code: int) -> None:
    warden = job._view.warden
    rules = warden.authority.rules
    output = job._run._output
    stderr = output.value("stderr")[-_SEARCHED:]
    if rules.max_file < UNLIMITED and (exit_code == 128 + signal.SIGXFSZ or _TOO_LARGE.search(stderr)):
        tell = job._explain if exit_code == 128 + signal.SIGXFSZ else job.notice  # a killed program says nothing
        tell(f"A file seems to have reached the policy's max_file_bytes, {rules.max_file:,}.")
        warden.record_denial("write", job.cwd.encode(errors="surrogateescape"), "A file reached max_file_bytes.")
    if not rules.read_only:
        return
    lines = (output.value("stdout")[-_SEARCHED:] + b"\n" + stderr).splitlines()
    cwd = job.cwd.encode(errors="surrogateescape")
    for line in [line for line in lines if _COMPLAINT.search(line)][:10]:
        words = _WORD.findall(_COMPLAINT.sub(b"", line[:5000]))
        for path in (posixpath.normpath(posixpath.join(cwd, word)) for word in words):
            if rules.read_only.covers(path) and (b"/" in path[len(cwd) + 1 :] or job._view.stage.find(path)):
                warden.record_denial("write", path, "It is read-only by policy, going by the program's own output.")
                job.notice(f"Policy makes {path.decode(errors='backslashreplace')} read-only.")
