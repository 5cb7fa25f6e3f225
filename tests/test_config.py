import pytest

from reduce_cli.config import Settings, get_learner_name
from reduce_cli.errors import InputError, UsageError
from reduce_cli.metadata import StoredSettings


@pytest.mark.parametrize(
    ("values", "flag"),
    [
        ({"alpha": 1}, "--alpha"),
        ({"alpha": float("nan")}, "--alpha"),
        ({"confidence": 0.4}, "--confidence"),
        ({"share": 0}, "--share"),
        ({"seed": -1}, "--seed"),
        ({"max_skill_loss": 0}, "--max-skill-loss"),
        ({"method": "fast"}, "--method"),
        ({"group": "a", "time": "b"}, "--group and --time"),
        ({"targets": ("y", "y")}, "--target"),
        ({"all_rows": True, "weighted": True}, "--all-rows"),
    ],
)
def test_invalid_settings_name_their_flag(values, flag):
    with pytest.raises(UsageError, match=flag):
        Settings(**values)


def test_stored_settings_round_trip():
    tasks = {"y": "regression", "z": "classification"}
    settings = Settings(targets=("y", "z"), target_tasks=tasks, weight="w", exact=("a",), params={"depth": 3})
    assert Settings.from_stored(settings.to_stored()) == settings


def test_stored_settings_without_a_learner_mean_boosting():
    assert Settings.from_stored(StoredSettings(target="y")).learners == ("boosting",)
    assert Settings.from_stored(None).learners == ("lightgbm",)


def test_parameters_are_inherited_only_with_their_learner():
    stored = StoredSettings(target="y", learners=("boosting",), params={"max_iter": 5})
    assert Settings.from_stored(stored, {"learners": ("boosting",)}).params == {"max_iter": 5}
    assert Settings.from_stored(stored, {"learners": ("linear",)}).params == {}


def test_explicit_holdout_replaces_the_inherited_one():
    settings = Settings.from_stored(StoredSettings(target="y", group="site"), {"time": "day"})
    assert (settings.group, settings.time, settings.explicit_fields) == (None, "day", {"time"})


def test_invalid_stored_settings_are_an_input_error():
    with pytest.raises(InputError, match="corrupt"):
        Settings.from_stored(StoredSettings(alpha=7))


def test_skill_loss_limit_defaults_to_a_multiple_of_alpha():
    assert Settings(alpha=0.02).skill_loss_limit == pytest.approx(0.1)
    assert Settings(max_skill_loss=1).skill_loss_limit == 1


def test_learner_name_is_its_import_path():
    assert get_learner_name(Settings()) == get_learner_name(Settings) == "reduce_cli.config:Settings"
