"""The report of a run: its type and JSON Schema, its summary in sentences, and its HTML page."""
