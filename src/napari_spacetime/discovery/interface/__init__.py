"""The attributes and methods of `Discovery`, by job. Each class adds to the one before: volumes, queries, editing."""
