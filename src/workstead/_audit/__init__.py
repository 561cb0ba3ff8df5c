"""What happened: the audit log, its alerts, and the meters."""
