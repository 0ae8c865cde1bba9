"""Results as text: tables for the terminal, Markdown, LaTeX, CSV and JSON."""
