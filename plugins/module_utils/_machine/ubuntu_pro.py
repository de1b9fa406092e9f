"""Ubuntu Pro, through which Ubuntu before 25.10 offers its real-time kernel."""

from __future__ import annotations

import json

from .._errors import RtError
from .host import Host

SERVICE = "realtime-kernel"
_TOKEN_FILE = "/run/quietcore/pro-attach.yaml"


def _status(host: Host) -> tuple[bool, set[str]]:
    status = json.loads(host.run("pro", "api", "u.pro.status.enabled_services.v1").stdout)
    attached = json.loads(host.run("pro", "api", "u.pro.status.is_attached.v1").stdout)
    services = {service["name"] for service in status["data"]["attributes"]["enabled_services"]}
    return bool(attached["data"]["attributes"]["is_attached"]), services


def is_enabled(host: Host) -> bool:
    return SERVICE in _status(host)[1]


def check(host: Host, has_token: bool) -> None:
    """Raise RtError if Ubuntu Pro's RT kernel needs a missing token, or would switch a security service off."""
    attached, services = _status(host)
    if not (attached or has_token):
        raise RtError(
            "this Ubuntu's RT kernel needs Ubuntu Pro. Attach the machine, set rt_kernel_pro_token from a vault, "
            "or name your own rt_kernel_packages."
        )
    if SERVICE not in services and (clashing := sorted(services & _incompatible(host))):
        raise RtError(
            f"Ubuntu Pro would switch {' and '.join(clashing)} off for the real-time kernel, and we switch no security "
            f"service off. Run `pro disable {' '.join(clashing)}` if you can do without."
        )


def _incompatible(host: Host) -> set[str]:
    """Return the Ubuntu Pro services that enabling the RT kernel would disable. Older clients cannot list them."""
    asked = host.run("pro", "api", "u.pro.services.dependencies.v1", check=False)
    listed = [] if asked.returncode else json.loads(asked.stdout)["data"]["attributes"].get("services", [])
    theirs = (other["name"] for one in listed if one["name"] == SERVICE for other in one["incompatible_with"])
    return {"livepatch", "fips", "fips-updates", "fips-preview", *theirs}


def enable(host: Host, token: str, variant: str) -> None:
    """Attach to Ubuntu Pro and install its RT kernel. The token goes by file, since command lines are public."""
    if not _status(host)[0]:
        host.replace(_TOKEN_FILE, json.dumps({"token": token}), 0o600)
        try:
            host.run("pro", "attach", "--no-auto-enable", "--attach-config", host.path(_TOKEN_FILE))
        except RtError as error:
            raise RtError(str(error).replace(token, "(the token)")) from None
        finally:
            host.remove(_TOKEN_FILE)
    host.run("pro", "enable", SERVICE, "--assume-yes", *([f"--variant={variant}"] if variant else []))


def disable(host: Host) -> None:
    if is_enabled(host):
        host.run("pro", "disable", SERVICE, "--assume-yes")
