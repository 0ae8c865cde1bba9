"""Candidates and ranking signals from a history, and the best few of many scores."""
