"""The protocol of a run: validate, lock, stage the levels, publish them, and delete what they replace."""
