"""Profiles and settings that are made in Python are checked like those in files."""

import msgspec
import pytest

from hostler import InputError, Plugin, Profile, Settings


class Args(msgspec.Struct):
    label: str = "team"


class Mine(Plugin):
    args: Args


def test_a_new_weight_keeps_the_arguments_and_new_arguments_keep_the_weight():
    profile = Profile().with_plugin(Mine, {"label": "owner"}, weight=2)
    assert [(u.args.label, u.weight) for u in profile.with_plugin(Mine, weight=5).plugins] == [("owner", 5)]
    assert [(u.args.label, u.weight) for u in profile.with_plugin(Mine, {}).plugins] == [("team", 2)]


@pytest.mark.parametrize(
    ("make", "problem"),
    [
        (lambda: Profile().with_plugin(Mine, {"lable": "x"}), "lable: unknown key; did you mean 'label'"),
        (lambda: Profile().with_plugin(Mine, {"label": 1}), "the arguments of Mine: label: expected `str`"),
        (lambda: Profile().with_plugin(Args), "is not a subclass of hostler.Plugin"),
        (lambda: Settings(batch_size=0), "batch_size must be above 0"),
        (lambda: Settings(assumption_s=float("nan")), "assumption_s must be above 0"),
    ],
)
def test_a_slip_is_an_input_error(make, problem):
    with pytest.raises(InputError, match=problem):
        make()
