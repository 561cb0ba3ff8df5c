"""The little about a workspace that is kept beside its copy in a bucket, so that listing it needs no download."""

import json
from typing import Any

from workstead._store.database import Database
from workstead._store.steps import Steps


def summary_of(database: Database) -> dict[str, Any]:
    settings, steps = dict(database.query("SELECT * FROM meta WHERE key IN ('layers', 'ttl')")), Steps(database)
    head = steps.head()
    return {
        "layers": json.loads(settings.get("layers", "[]")),
        "ttl": json.loads(settings.get("ttl", "null")),
        "bytes": steps.bytes_at(head),
        "last_step": next((at for (at,) in database.query("SELECT at FROM steps WHERE revision = ?", (head,))), None),
        "counters": dict(
            database.query("SELECT * FROM counters WHERE key NOT LIKE 'time.%' AND key NOT LIKE 'paths.%'")
        ),
    }
