"""The same SQL steps on Apache Spark. Needs the extra `spark`, and Java 17 or later."""
