"""The HTML report of each job: its sections, tables and charts."""
