"""What the server and its client agree on."""
