"""Changing a store without its raw files: adding a day to it, and forgetting users."""
