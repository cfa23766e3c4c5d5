"""Key-value access to directories, buckets, web servers and ZIP files, and the lock that guards writes."""
