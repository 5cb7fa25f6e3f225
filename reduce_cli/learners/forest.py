"""`forest`: scikit-learn's random forest."""

from typing import Any

lazy from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

from reduce_cli.data.features import FeatureMatrix
from reduce_cli.learners.base import Capabilities
from reduce_cli.learners.design import MAX_CATEGORY_COUNT, OrdinalDesign
from reduce_cli.learners.scikit import ScikitLearner

_DEFAULTS = frozendict(min_samples_leaf=5, max_features=0.33)


class ForestLearner(ScikitLearner):
    objective_kinds = ("poisson",)

    @property
    def capabilities(self) -> Capabilities:
        return Capabilities(is_tree_ensemble=True, is_stochastic=True)

    def _create_estimator(self) -> Any:
        if self.task == "classification":
            return RandomForestClassifier(**_DEFAULTS)
        return RandomForestRegressor(criterion="poisson" if self.objective else "squared_error", **_DEFAULTS)

    def _create_design(self, train_set: FeatureMatrix) -> OrdinalDesign:
        return OrdinalDesign.from_matrix(train_set, MAX_CATEGORY_COUNT)
