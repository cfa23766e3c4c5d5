"""Resumable execution: a task is finished once its result is stored in the work directory."""
