"""What earlier stages have consumed of the margin and of the confidence."""

from dataclasses import dataclass

from reduce_cli.metadata import Loss, RunMetadata


@dataclass(frozen=True)
class ConsumedBudget:
    """The loss of the stages so far. The default is that of raw rows."""

    estimate: float = 0.0
    upper: float = 0.0
    confidence: float | None = 1.0
    basis: str | None = None

    @classmethod
    def from_metadata(cls, metadata: RunMetadata) -> ConsumedBudget:
        """Read the loss that `metadata` records."""
        loss = metadata.loss
        return (
            cls()
            if loss is None
            else cls(loss.estimate or 0.0, loss.upper or 0.0, loss.confidence, loss.basis)
        )

    def compute_remaining_margin(self, alpha: float) -> float:
        """Compute what is left of `alpha`. Losses compound, and a stage that seemed to gain earns nothing."""
        return (1 + alpha) / (1 + self.upper) - 1 if self.upper > 0 else alpha

    def add_stage(self, estimate: float, upper: float, basis: str, confidence: float | None) -> Loss:
        """Compute the loss after one more stage, whose `estimate` and `upper` bound were measured on `basis`.

        The chain fails if either link does, so their significance levels add up.
        """
        return Loss(
            estimate=compound_losses(self.estimate, estimate),
            upper=compound_losses(self.upper, upper),
            confidence=None
            if confidence is None or self.confidence is None
            else round(confidence + self.confidence - 1, 9),
            basis=f"{self.basis}; then {basis}" if self.basis else basis,
        )


def compound_losses(first: float, second: float) -> float:
    """Compute the relative loss of two steps in a row."""
    return float(first + second + first * second)
