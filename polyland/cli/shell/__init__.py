"""Runs the SQL scripts of ``sql``, and the interactive prompt of ``shell``."""
