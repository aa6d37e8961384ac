"""Reactions to a change or to time. They run in the leading replica."""
