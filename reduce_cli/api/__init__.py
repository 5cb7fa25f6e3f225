"""The Python API: one function for each command, and `Reducer` for imbalanced-learn pipelines."""
