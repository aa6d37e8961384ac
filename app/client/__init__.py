"""The HTTP client that the CLI and the agent share."""
