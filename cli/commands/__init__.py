"""A file for each command, and the options that several share."""
