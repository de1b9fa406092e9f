"""A run on the host itself never reboots it, so it does not advise the consent for that."""

from functools import partial

from fake import driver


def test_a_run_on_the_host_itself_advises_a_reboot_by_hand(rt, monkeypatch):
    monkeypatch.setattr(driver, "Session", partial(driver.Session, is_local=True))
    assert "rt_allow_reboot" not in rt.step("plan").text
    text = rt.tune(rt_allow_reboot=True).text
    assert ("reboot the host yourself" in text, "rt_allow_reboot" in text) == (True, False)
