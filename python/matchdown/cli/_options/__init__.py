"""Flags and their types, grouped into settings classes."""
