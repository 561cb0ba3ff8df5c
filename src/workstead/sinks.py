"""Places to send audit records."""
