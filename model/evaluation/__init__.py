"""Scoring a run on sessions that came after all that it learned."""
