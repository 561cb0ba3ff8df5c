"""The gVisor level of isolation: `runsc` inside bubblewrap, with a kernel of its own in front of the host's."""
