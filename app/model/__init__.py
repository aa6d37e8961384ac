"""Kinds, and the values that they are made of. Imports no sibling."""
