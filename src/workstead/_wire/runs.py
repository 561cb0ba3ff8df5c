"""How a run is named, so that its caller knows that before any answer comes."""

import hashlib


def id_for(idempotency_key: str) -> str:
    return hashlib.sha256(idempotency_key.encode()).hexdigest()[:19]
