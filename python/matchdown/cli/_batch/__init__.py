"""Finding, loading and writing many files, where a failed file does not stop the others."""
