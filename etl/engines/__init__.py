"""The engines that run the SQL steps: DuckDB on one machine, or Spark."""
