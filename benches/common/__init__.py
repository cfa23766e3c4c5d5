"""Code shared by the suites and scripts: label maps, peer implementations and timing."""
