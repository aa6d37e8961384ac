"""Defaults and rules that every write passes, whoever makes it."""
