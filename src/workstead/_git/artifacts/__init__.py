"""Artifacts: bare git repositories that belong to a project.

`project` and `stored` keep them on the host, in the files that `packs` reads and writes. `clerk` stands between those
and a workspace, with the gate, the quotas and the audit. `connection` makes one a git remote, `snapshot` makes a commit
of a plain folder, and `objects` checks all that comes in.
"""
