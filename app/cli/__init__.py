"""Argument parsing and printing. Imports the server only for commands that need it."""
