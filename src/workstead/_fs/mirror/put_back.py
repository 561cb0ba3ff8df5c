"""What follows when policy refuses a change in the directory, which cannot tell its writers apart."""

from contextlib import suppress

from workstead._fs.authority import Warden
from workstead._fs.ledger import Ledger, name_some
from workstead._fs.mirror.channels import Channel
from workstead._fs.mirror.tenancy import Tenancy, Visit
from workstead._fs.mirror.watchdog import Watchdog
from workstead._policy.refusals import RefusedError, about


def put_back(
    refusal: RefusedError, own: Visit | None, tenancy: Tenancy, directory: Channel, watchdog: Watchdog, ledger: Ledger
) -> RefusedError:
    """End every process and undo all that is unsaved. Returns what to tell the run `own`, or else the next one."""
    had_processes, told = tenancy.has_processes, refusal
    tenancy.end_processes()
    for visit in tenancy.visits.values():
        if visit is not own:
            visit.refusal = visit.refusal or about(refusal, "It shared the container with a run that was refused")
    if own is None:
        told = about(told, "Background processes were ended, and their last changes were not saved")
    elif had_processes:
        told = about(told, "The container's other processes were ended")
    directory.doubtful = True
    with suppress(OSError):  # then it is still doubtful, and the next run does this
        directory.discard_differences()
        since_ns, warden = (own.began_ns, own.warden) if own else (watchdog.began_ns, Warden(ledger.authority))
        if removed := watchdog.scratch.clear(since_ns, own, warden, in_any_case=refusal.endangers_host):
            told = about(told, f"To give the room back, {name_some(removed, 3)} had to be removed")
    return told
