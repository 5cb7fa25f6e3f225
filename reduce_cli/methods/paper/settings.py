"""Refuses the settings that the paper's procedure has no step for."""

from reduce_cli.config import Settings
from reduce_cli.errors import UsageError


def validate_settings(settings: Settings) -> None:
    """Raise `UsageError` if `settings` ask for sampling weights or for a guard."""
    if settings.weighted:
        raise UsageError("--method paper draws rows at random; leave out --weighted, or use --method best.")
    for name in ("max_skill_loss", "max_class_loss"):
        limit = getattr(settings, name)
        is_requested = name in settings.explicit_fields or limit != getattr(Settings, name)
        if is_requested and limit is not None and limit < 1:
            flag = f"--{name.replace('_', '-')}"
            raise UsageError(
                f"--method paper has no guards, and {flag} is {limit}; give {flag} 1, or use --method best."
            )
