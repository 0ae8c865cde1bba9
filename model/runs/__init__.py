"""A run on disk: its plan, its record and the files of its model."""
