"""The code of 1.0.0, from the clone's history."""

import subprocess

from lab.places import PROJECT

COMMIT = "201e81a"


def unpack_first_release(collections):
    """Gives that folder, as a path for collections."""
    folder = collections / "ansible_collections/quietcore/linux"
    folder.mkdir(parents=True)
    archive = subprocess.check_output(["git", "-c", f"safe.directory={PROJECT}", "-C", PROJECT, "archive", COMMIT])
    subprocess.run(["tar", "-x", "-C", folder, "--exclude=.collections"], input=archive, check=True)
    return collections
