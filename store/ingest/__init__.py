"""From users' files and rows to commits in the log."""
