"""What one run may use. The host enforces some of these, and the worker the rest."""

MEMORY = 256 << 20
SOURCE = 16 << 20  # of each module
ARGS = 16 << 20
RESULT = 16 << 20
OUTPUT = 256 << 20  # a result keeps less; past this, the run is stopped
CALL = 64 << 20  # to or from the host. The engine takes no larger piece
