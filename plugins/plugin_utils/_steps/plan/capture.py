"""The step that saves a machine as one archive, with nothing on the host but a shell."""

from __future__ import annotations

import secrets
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ....module_utils._errors import RtError
from ....module_utils._machine.folders import CAPTURED
from ....module_utils._machine.other_writers import sysctl_path
from ....module_utils._machine.topology import CPU
from ....module_utils._settings.model import UNKNOWN, Setting
from ....module_utils._settings.values import summarise
from ..._capture import latest, scripts
from ..._capture.censor import Censor
from ..._capture.manifest import manifest_of
from ..._capture.scripts import Look, Tree
from ..._plan.build import with_companions
from ..._plan.resolve.knobs import users_knobs
from ..._report.files import now, write_bytes
from ..session.session import Session
from . import assess, planning

FILE = "machine.tar.gz"
# A capture also serves inventories that are yet to be written, so it has the knobs of this one too.
_STRICTEST = {"rt_profile": "aggressive", "rt_isolated_cpus": "auto"}


def _planned_settings(session: Session, folder: str, variables: Mapping[str, Any]) -> list[Setting]:
    """Return the settings that `plan` would give the machine in a folder, with these variables over the host's own."""
    fixed = {**variables, "rt_sysroot": folder}
    planner = replace(
        session,
        step=replace(session.step, variables=None),
        variables={**dict.fromkeys(fixed), **session.variables},
        render=lambda name: fixed[name] if name in fixed else session.render(name),
        secrets_in=lambda name: [] if name in fixed else session.secrets_in(name),
    )
    # A mistake in the inventory must not keep a capture from being made. An audit finds what is then missing.
    with suppress(RtError):
        planner.outcome["action"] = "audit"
        concerns = with_companions(planning.suitable_concerns(planner), planner.options)
        plan = planning.make_plan(planner, planner.read_dump(), concerns)
        return [Setting(**one) for part in plan.concerns.values() for one in part["settings"]]
    return []


def _settings_to_cover(session: Session, folder: str) -> list[list[Setting]]:
    """Return the lists of settings whose files the capture of the machine in a folder should hold."""
    without_ours = {name: value for name, value in session.variables.items() if not name.startswith("rt_")}
    own = _planned_settings(session, folder, {}) or list(users_knobs(session.options))
    return [own, _planned_settings(replace(session, variables=without_ours), folder, _STRICTEST)]


def _missed_reads(
    folder: str, tree: Tree, censor: Censor, plans: list[list[Setting]], covered: list[set[str]]
) -> set[Look]:
    """Return the files and folders that the settings read, and that no capture script has looked for yet.

    `covered` has, for each plan, the ids of the settings that miss nothing. They are skipped, and further ones added.
    """
    from ..._capture.evidence import AuditedCapture, compare  # noqa: PLC0415

    missed: set[Look] = set()
    for planned, ids in zip(plans, covered):
        evidence = AuditedCapture(folder, manifest_of(tree, "", "", censor.sealed), censor.key, planned)
        ids |= {name for name, found in compare(evidence, planned, without=ids).items() if found.state != UNKNOWN}
        missed |= evidence.missed
    return missed


def _read_machine(session: Session, censor: Censor, folder: str) -> Tree:
    """Read the host's files with shell scripts: first its description, then all that its plan's settings read.

    `folder` starts empty, and holds the files so far, since planning and comparing read a machine from a folder.
    """
    from ..._capture import archive  # noqa: PLC0415 - only a run with an archive should pay for tarfile

    root = session.options["rt_fixture_root"] or ""
    mark = f"@{secrets.token_hex(6)}"
    tree = Tree(files={CAPTURED: f"{now()}\n"})
    script = scripts.first_script(root, mark, with_u_boot=bool(censor.u_boot_variable))
    scripts.read_output(session.run_script(script), mark, tree)
    if not tree.files.get(f"{CPU}/online", "").strip():
        raise RtError(f"{CPU}/online cannot be read. Mount /sys, and check that the host has cat.")
    written = archive.entries_of(censor.censored(tree))
    archive.write_entries(written, Path(folder), present={})
    plans = _settings_to_cover(session, folder)
    censor.sysctls = {sysctl_path(one.target) for planned in plans for one in planned if one.kind == "sysctl"}
    asked: set[Look] = set()
    covered: list[set[str]] = [set() for _planned in plans]
    # One file's content can decide which file a setting reads next.
    while True:
        censored = censor.censored(tree)
        present, written = written, archive.entries_of(censored)
        archive.write_entries(written, Path(folder), present)
        if not (looks := (_missed_reads(folder, tree, censor, plans, covered) | assess.LOOKS) - asked):
            return censored
        asked |= looks
        links = dict(tree.links)
        for script in scripts.further_scripts(root, mark, looks):
            scripts.read_output(session.run_script(script), mark, tree)
        # A new link can lead any setting to a file that seemed to be absent.
        if tree.links != links:
            covered = [set() for _planned in plans]


def capture(session: Session) -> None:
    """Save the host's files as machine.tar.gz in its folder of reports, with secrets masked."""
    from ..._capture import archive  # noqa: PLC0415

    outcome = session.outcome
    outcome["action"] = "capture"
    if not session.check_mode:
        # The earlier capture no longer passes an audit. Its archive stays, and can still be planned with.
        latest.record(session.folder, latest.Latest())
    censor = Censor(
        secrets=session.secrets,
        key=secrets.token_hex(32),
        u_boot_variable=session.options["rt_boot_uboot_variable"],
        users_knobs=list(users_knobs(session.options)),
    )
    with TemporaryDirectory(prefix="quietcore-") as folder:
        tree = _read_machine(session, censor, folder)
    if closed := sorted(path for path, why in tree.unreadable.items() if why == "closed"):
        session.warnings.append(f"only root can read {summarise(closed)}, so the capture lacks that")
    if censor.masked:
        session.warnings.append(f"secrets are masked in the capture's {summarise(sorted(censor.masked))}")
    if not session.check_mode:
        manifest = manifest_of(tree, session.host, tree.files[CAPTURED].strip(), censor.sealed)
        write_bytes(session.folder / FILE, archive.pack(tree, manifest))
        latest.record(session.folder, latest.Latest(manifest["checksum"], censor.key))
        outcome["text"]["written"].append(str(session.folder / FILE))
    outcome["text"]["advice"] = "give that file as rt_sysroot to plan, to audit, or to the roles in a container"
    outcome["evidence"]["checked"] = True
