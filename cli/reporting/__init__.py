"""The HTML report: its page, its charts, and a module for each thing that it shows."""
