"""What revert --check says of a reboot."""

import pytest


@pytest.mark.parametrize("has_rebooted", [False, True])
def test_it_foresees_a_reboot_only_where_our_arguments_are_live(rt, has_rebooted):
    rt.settle() if has_rebooted else rt.tune()
    outcome = rt.step("revert", check=True).outcome
    assert outcome["result"]["reboot_pending"] == has_rebooted
