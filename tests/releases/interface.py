"""The names that users' playbooks, inventories and scripts rely on, one to a line."""

import importlib
import json

from ansible_collections.quietcore.linux.plugins.module_utils._settings.kinds import KINDS
from ansible_collections.quietcore.linux.plugins.plugin_utils._options import ROLES, SPECS
from docs.settings import example_plans
from lab.places import PROJECT


def _options(options, prefix):
    for name, spec in options.items():
        need = "required" if spec.get("required") else f"default {json.dumps(spec.get('default'))}"
        yield f"{prefix}{name}: {spec.get('type', 'str')}, {need}"
        yield from (f"{prefix}{name}: choice {choice}" for choice in spec.get("choices", ()))
        yield from _options(spec.get("options", {}), f"{prefix}{name}.")


def arguments_of(module):
    """The argument spec of a module, or of the action that it documents."""
    plugins = "ansible_collections.quietcore.linux.plugins"
    if (PROJECT / f"plugins/action/{module}.py").exists():
        return importlib.import_module(f"{plugins}.action.{module}").ActionModule.ARGUMENTS
    return importlib.import_module(f"{plugins}.modules.{module}").ARGUMENTS


def interface():
    yield from _options(SPECS, "variable ")
    yield from (f"role {name}" for name in ROLES)
    yield from (f"stored kind {name}" for name in KINDS)
    for kind, pattern in (("playbook", "playbooks/*.yml"), ("filter", "plugins/filter/[a-z]*.py")):
        yield from (f"{kind} {path.stem}" for path in PROJECT.glob(pattern))
    for path in PROJECT.glob("plugins/modules/[a-z]*.py"):
        yield f"module {path.stem}"
        yield from _options(arguments_of(path.stem), f"module {path.stem}.")
    # Other arguments would reboot fleets.
    yield from (f"boot arguments, {when}: {' '.join(plan.boot_arguments)}" for when, plan in example_plans().items())


def keys(document, prefix=""):
    """Those of a report. Numbers, such as a histogram's, are data."""
    if isinstance(document, list):
        yield from (key for item in document for key in keys(item, prefix))
    elif isinstance(document, dict):
        for name in (name for name in document if not name[0].isdigit()):
            yield from (prefix + name, *keys(document[name], f"{prefix}{name}."))
