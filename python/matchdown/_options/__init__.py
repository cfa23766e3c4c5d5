"""The options that all entry points share, and the validation of single arguments."""
