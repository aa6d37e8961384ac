"""Berth's own routes, one topic a file."""
