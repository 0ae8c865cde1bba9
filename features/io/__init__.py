"""Writing and reading files safely, with no knowledge of what they hold."""
