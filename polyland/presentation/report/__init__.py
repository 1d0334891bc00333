"""The view models of the report, which ``html`` renders."""
