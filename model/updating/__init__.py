"""Making a run from an earlier one: with a further day learned, or with users forgotten."""
