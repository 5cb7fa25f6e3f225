"""Reproduces the experiments of both papers."""
