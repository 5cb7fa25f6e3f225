"""Tables as learners see them: features, targets and folds. Nothing here fits a model."""
