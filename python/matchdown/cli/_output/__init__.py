"""Formatting results and errors as text, JSON and HTML."""
