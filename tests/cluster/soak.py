"""Writers keep going through faults, on three real Ray nodes, and then the checker has its say.

python -m cluster.soak FAULTS [SEED [WEED]]

WEED is SeaweedFS's program, to be the bucket in place of moto.
"""

import pickle
import sys
import time
from collections import Counter
from contextlib import closing

from cluster import bucket
from cluster.checker import OK, check
from cluster.faults import Faults
from cluster.machines import PATIENCE, three_nodes
from cluster.writers import EXPECTED, Writers


def soak(cluster, count, seed):
    """Returns the breaches, and figures that show how much was tried."""
    with closing(Writers(cluster, seed)) as writers:
        for machine in cluster.machines:
            writers.start_on(machine)
        faults = Faults(cluster, writers, seed)
        faults.inflict(count)
        writers.stop(PATIENCE)
        faults.blackout()
        found = {each: each.evidence(cluster.head, writers.witness.heard) for each in writers.workspaces}
    histories = {each.name: (each.calls, evidence) for each, evidence in found.items()}
    (cluster.folder / "histories.pickle").write_bytes(pickle.dumps(histories))
    errors = sum((each.errors for each in found), Counter())
    breaches = [breach for history in histories.values() for breach in check(*history)]
    breaches += [f"an error that no fault explains: {code}" for code in errors.keys() - {*EXPECTED, "no answer"}]
    served = [(each, call) for each in found for call in each.calls if call.outcome == OK]
    return breaches, {
        "Faults": faults.done,
        "Bucket requests failed": cluster.bucket.injected,
        "Acknowledged": Counter(call.kind for _, call in served),
        "Errors": errors,
        "Runs": Counter(status for evidence in found.values() for status in evidence.statuses.values()),
        "Runs seen from outside": Counter(once=len(writers.witness.heard)),
        "Epochs": Counter(name for name, _ in {(each.name, call.owner) for each, call in served}),
    }


def main(count, seed=0, weed=None):
    began = time.monotonic()
    with three_nodes(bucket.seaweedfs(weed) if weed else bucket.moto, int(seed)) as cluster:
        cluster.up()
        breaches, figures = soak(cluster, int(count), int(seed))
        print(f"{count} faults in {time.monotonic() - began:.0f} s, over {'SeaweedFS' if weed else 'moto'}.")
        for title, counts in figures.items():
            print(f"{title}: {counts.total()} ({', '.join(f'{name} {n}' for name, n in counts.most_common())})")
        if breaches:
            sys.exit("\n".join([*breaches[:50], f"{len(breaches)} breaches, with seed {seed}."]))
    print("No acknowledged write was lost, no workspace had two owners, and no run was executed twice.")


if __name__ == "__main__":
    main(*sys.argv[1:])
