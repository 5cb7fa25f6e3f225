"""Learners and metrics. Code outside this package knows them only by their capabilities."""
