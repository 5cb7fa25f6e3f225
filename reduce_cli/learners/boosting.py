"""`boosting`: scikit-learn's histogram gradient boosting, with 100 trees and no early stopping."""

from typing import Any

lazy from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

from reduce_cli.data.features import FeatureMatrix
from reduce_cli.learners.base import Capabilities
from reduce_cli.learners.design import MAX_CATEGORY_COUNT, OrdinalDesign
from reduce_cli.learners.scikit import ScikitLearner

_DEFAULTS = frozendict(l2_regularization=1.0, early_stopping=False)
# Half as many trees at twice the rate: a stronger surrogate would value detail that this learner never fits.
_SURROGATE_PARAMS = frozendict(num_iterations=50, num_leaves=31)


class BoostingLearner(ScikitLearner):
    objective_kinds = ("poisson", "gamma", "quantile")

    @property
    def capabilities(self) -> Capabilities:
        return Capabilities(
            is_tree_ensemble=True, surrogate_params=frozendict() if self.params else _SURROGATE_PARAMS
        )

    def _create_estimator(self) -> Any:
        if self.task == "classification":
            return HistGradientBoostingClassifier(**_DEFAULTS)
        if self.objective is None:
            return HistGradientBoostingRegressor(**_DEFAULTS)
        quantile = self.objective.parameter if self.objective.kind == "quantile" else None
        return HistGradientBoostingRegressor(loss=self.objective.kind, quantile=quantile, **_DEFAULTS)

    def _create_design(self, train_set: FeatureMatrix) -> OrdinalDesign:
        return OrdinalDesign.from_matrix(train_set, MAX_CATEGORY_COUNT)

    def _get_design_params(self, design: OrdinalDesign) -> dict[str, Any]:
        return {"categorical_features": design.is_categorical} if design.is_categorical.any() else {}
