"""Operations on sets of label files: pairing by name, alignment, scoring and joint masks.

These modules hold the logic of the command line, and do not depend on Click. `matchdown.io` does not import
them, because they import `matchdown.metrics`.
"""
