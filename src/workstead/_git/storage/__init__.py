"""What lies in `.git`: objects, packs, refs, the index and configuration."""
