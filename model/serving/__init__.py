"""Recommendations from a saved run: one at a time, in bulk, or as exported tables."""
