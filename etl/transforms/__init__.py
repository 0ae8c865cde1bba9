"""The steps from a source's log to the tables and arrays of a store."""
