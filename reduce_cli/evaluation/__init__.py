"""Measures a recipe: applies it to some rows, retrains, and scores the models on the others."""
