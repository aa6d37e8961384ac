"""Reports a real cluster to the hub."""
