"""What runs inside gVisor, beside the supervisor and on a Python as old as 3.8."""
