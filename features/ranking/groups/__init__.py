"""The groups of signals that need more than a session's item ids. A file holds each."""
