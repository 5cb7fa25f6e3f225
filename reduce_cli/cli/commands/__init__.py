"""One module for each command. Each imports its implementation lazily, so that --help stays fast."""
