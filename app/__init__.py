"""Berth: a multi-cluster placement scheduler."""

__version__ = "0.1.0"
