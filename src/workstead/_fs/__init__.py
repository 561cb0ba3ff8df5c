"""The one door to a workspace's files: every tool, backend and caller comes through here."""
