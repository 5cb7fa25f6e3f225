"""The context model: each stream is range-coded given the streams before it."""
