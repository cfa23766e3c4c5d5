"""Validation of the caller's arrays, their conversion to the layout of the core, and the reverse."""
