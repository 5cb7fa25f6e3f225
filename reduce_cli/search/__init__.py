"""Finds the smallest recipe whose loss can be shown to be within the margin."""
