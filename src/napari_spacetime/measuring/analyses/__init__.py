"""The four analyses of a measurement: what each adds to its tables, and which of them suits the data."""
