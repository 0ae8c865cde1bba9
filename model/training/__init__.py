"""Fitting a model: epochs, selection on validation, fine-tuning and the re-ranker."""
