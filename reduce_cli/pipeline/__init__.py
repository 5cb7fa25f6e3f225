"""Stages, the run context, encoding and verification."""
