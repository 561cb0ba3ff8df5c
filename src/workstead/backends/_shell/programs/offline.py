"""Stand-ins for the engine's own network commands, which have no way out and do not all say so by their exit code."""

from workstead.backends._shell.programs.call import Answer, ProgramCall


def decline(call: ProgramCall) -> Answer:
    remedy = "Use curl (curl -fsSLO URL saves a file), or the container backend"
    return 127, b"", f"{call.name}: the shell isolate has no {call.name}. {remedy}.\n".encode()
