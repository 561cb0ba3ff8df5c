"""What to do instead, for a command that failed because it tried to install into the read-only system."""

import re

_REMEDIES = {
    re.compile(rb"npm (?:error|ERR!) (?:path|dest) /usr/(?:local/)?lib/node_modules"): (
        "The container's system is read-only. For a global package, run: npm install -g --prefix ~/.local NAME"
    ),
    re.compile(rb"sudo: (?:command )?not found|E: Could not open lock file /var/lib/(?:apt|dpkg)/"): (
        "The container has no root, and its system is read-only. pip and npm work without sudo. "
        "A system package has to be installed on the host, or in the workspace's image if it has one."
    ),
}


def remedies(stderr: bytes) -> list[str]:
    return [remedy for symptom, remedy in _REMEDIES.items() if symptom.search(stderr)]
