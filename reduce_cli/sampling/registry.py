"""Creates the sampler of each kind that a recipe can name."""

from functools import partial

import numpy as np

from reduce_cli.data.dataset import Dataset
from reduce_cli.learners.context import FitContext
from reduce_cli.learners.mlp import NetworkLearner
from reduce_cli.learners.split_half import SplitHalfFitter
from reduce_cli.parallel import TaskKind
from reduce_cli.sampling.balanced import BalancedSampler, BalancerFactory
from reduce_cli.sampling.base import Sampler
from reduce_cli.sampling.leaves import LeafBalancer
from reduce_cli.sampling.linear import GradientBalancer
from reduce_cli.sampling.network import NetworkBalancer
from reduce_cli.sampling.random import RandomSampler

BALANCED_KINDS = ("balanced", "weighted")
SAMPLER_KINDS = ("random", "stratified", *BALANCED_KINDS)


def choose_sampler_kind(dataset: Dataset, context: FitContext) -> str:
    """Choose how to sample `dataset`. Rows picked for one smooth learner or target serve another badly."""
    capabilities = context.capabilities
    is_one_model = len(context.pairs) == 1 or (capabilities.is_tree_ensemble and len(dataset.targets) == 1)
    cannot_balance_weights = (
        capabilities.is_differentiable and not capabilities.is_linear and dataset.rows.weights is not None
    )
    if not is_one_model or cannot_balance_weights:
        return "random"
    return "weighted" if dataset.settings.weighted else "balanced"


class SamplerFactory:
    """Creates samplers for the dataset and learners of `fitter`. Those that need a model share it."""

    def __init__(self, fitter: SplitHalfFitter) -> None:
        self._fitter = fitter
        self._create_balancer: BalancerFactory | None = None

    def create_sampler(self, kind: str) -> Sampler:
        """Create the sampler of one of `SAMPLER_KINDS`."""
        dataset, keeps_spread = self._fitter.dataset, not self._fitter.context.capabilities.is_tree_ensemble
        if kind not in BALANCED_KINDS:
            return RandomSampler(dataset, kind == "stratified", keeps_spread)
        self._create_balancer = self._create_balancer or self._build_balancer_factory()
        return BalancedSampler(dataset, self._create_balancer, kind == "weighted", keeps_spread)

    def _build_balancer_factory(self) -> BalancerFactory:
        dataset, context = self._fitter.dataset, self._fitter.context
        learner = context.learners[0]
        if context.capabilities.is_linear:
            return partial(GradientBalancer.from_rows, dataset, learner, self._fitter.redundant_indices)
        if context.capabilities.is_differentiable and isinstance(learner, NetworkLearner):
            return partial(NetworkBalancer.from_rows, dataset, learner)
        model_set, row_indices = self._fitter.model_sets[0], np.arange(dataset.row_count)
        tasks = [
            partial(model_set.predict_out_of_sample, index, row_indices)
            for index in range(len(model_set.halves.pairs))
        ]
        predictions = context.executor.run_tasks(tasks, "Scoring the rows", TaskKind.BRIEF)
        return partial(LeafBalancer.from_rows, dataset, learner.metric, model_set.output_scales, predictions)
