"""Puts the parts together into a running hub."""
