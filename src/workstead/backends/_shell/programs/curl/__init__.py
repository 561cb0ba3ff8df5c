"""`curl`, over HTTP and HTTPS, by way of the workspace's proxy. What it cannot do as curl does is an error."""

from workstead.backends._shell.programs.call import Answer, ProgramCall
from workstead.backends._shell.programs.curl.failure import CurlError
from workstead.backends._shell.programs.curl.files import Files, raw
from workstead.backends._shell.programs.curl.options import FORMS, Options
from workstead.backends._shell.programs.curl.requests import VERSION, Requests
from workstead.backends._shell.programs.curl.transfer import Transfers
from workstead.backends._shell.programs.curl.write_out import WriteOut


def run(call: ProgramCall) -> Answer:
    files = Files(call)
    try:
        exit_code = _run(call, Options(call.args), files)
    except CurlError as error:
        exit_code = error.code
        files.stderr += raw(f"curl: ({error.code}) {error}\n")
    return exit_code, bytes(files.stdout), bytes(files.stderr)


def _run(call: ProgramCall, options: Options, files: Files) -> int:
    if "--version" in options:
        files.stdout += raw(f"curl {VERSION} (a subset, in Workstead's shell isolate)\nProtocols: http https\n")
        return 0
    if "--help" in options:
        forms = (form.replace("|", ", ").replace("=", " VALUE") for form in FORMS.split())
        files.stdout += raw("Usage: curl [options...] <url>\n" + "".join(f" {form}\n" for form in forms))
        return 0
    requests, write_out = Requests(options, files), WriteOut(options.value("--write-out") or "", files)
    transfers = Transfers(call, options, files, requests)
    for number, task in enumerate(requests.tasks):
        outcome = transfers.run(task, number)
        write_out.print(outcome)
    return outcome.failure.code if outcome.failure else 0
