"""What needs no server. tests/cluster/ has the rest."""

from pathlib import Path

import pytest

from hostler import InputError, Profile, load_config
from hostler.testing import schedule


def test_the_example_profile_lacks_only_the_url_which_has_no_default(tmp_path):
    example = (Path(__file__).parents[2] / "configs/load-aware.toml.example").read_text()
    (copy := tmp_path / "mine.toml").write_text(example)
    with pytest.raises(InputError, match="url"):
        load_config(copy)
    copy.write_text(example.replace("# url", "url"))
    assert "LoadAware" in [use.name for use in load_config(copy).profiles[0].at("score")]


BAD = {
    "no scheme": ({"url": "127.0.0.1:1"}, "url"),
    "expiry before refresh": ({"url": "http://127.0.0.1:1", "max_age_s": 1}, "max_age_s"),
    "no such authority": ({"url": "https://127.0.0.1:1", "ca_file": "no-such-file"}, "no-such-file"),
}


@pytest.mark.parametrize(("args", "message"), BAD.values(), ids=BAD)
def test_bad_arguments(args, message):
    with pytest.raises(InputError, match=message):
        schedule([], Profile.default().with_plugin("LoadAware", args))
