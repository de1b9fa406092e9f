"""The lab must not be able to damage the machine that runs it, or its own cache."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from lab import places
from lab.containers import run_options


@pytest.mark.parametrize("hybrid", [True, False])
def test_containers_are_unprivileged_and_write_only_their_own_cgroup(hybrid):
    options = run_options(hybrid)
    assert "--network=none" in options
    assert [
        option for option in options if option.startswith(("--priv", "--cap", "--security", "--device", "--pid"))
    ] == ["--cap-add=SYS_NICE"]
    writable = [
        option for option in options if option.startswith(("--volume", "--mount")) and not option.endswith(":ro")
    ]
    assert all(option.startswith("--volume=/sys/fs/cgroup/systemd/quietcore-lab:") for option in writable)


def test_labs_that_start_together_share_one_key(tmp_path, monkeypatch):
    monkeypatch.setattr(places, "SSH_KEY", tmp_path / "id_ed25519")
    monkeypatch.setattr(places, "CACHE", tmp_path)
    with ThreadPoolExecutor(8) as pool:
        keys = set(pool.map(lambda _: places.public_key(), range(8)))
    assert keys == {(tmp_path / "id_ed25519.pub").read_text()}
