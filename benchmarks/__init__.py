"""Measurements of size, loss and speed. Run each as `python -m benchmarks.NAME`, and see its --help."""
