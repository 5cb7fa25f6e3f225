"""The reduction methods. None imports another."""
