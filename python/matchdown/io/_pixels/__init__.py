"""Conversion between stored pixel values and label ids."""
