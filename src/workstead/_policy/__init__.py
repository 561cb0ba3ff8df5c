"""What is allowed: path rules, quotas and the gate."""
