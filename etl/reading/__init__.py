"""Anyone's files, as people really save them, read into tables of text."""
