"""A timeout that strikes after a run has got to some point, however slow the machine is."""


def cut_short(run, source, *, after=lambda result: result.stdout):
    """Runs `source` with a short timeout, and again with a longer one if that came before `after` was true."""
    for timeout in (0.5, 2, 8, 30):
        if after(result := run(source, timeout=timeout)):
            break
    return result
