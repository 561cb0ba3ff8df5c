"""What Workstead needs from the host's operating system: locks, timers and careful work in directories."""
