"""Every generated file, with what it should hold."""

from ansible_collections.quietcore.linux.plugins.plugin_utils._options import ROLES
from lab.places import PROJECT

from . import roles, settings, variables


def generated():
    files = {PROJECT / "docs/settings.md": settings.page(), PROJECT / "docs/variables.md": variables.page()}
    for role in ROLES:
        files[PROJECT / "roles" / role / "README.md"] = roles.readme(role)
        files[PROJECT / "roles" / role / "defaults/main.yml"] = roles.defaults(role)
        files[PROJECT / "roles" / role / "meta/argument_specs.yml"] = roles.argument_specs(role)
    return files
