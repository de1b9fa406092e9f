"""The code and the manuals of earlier releases, from the clone's history."""

import subprocess

from lab.places import PROJECT

COMMITS = {"1.0.0": "201e81a", "2.0.0": "caacf9b", "3.0.0": "7baa646"}


def _git(*arguments):
    return subprocess.check_output(["git", "-c", f"safe.directory={PROJECT}", "-C", PROJECT, *arguments])


def unpack_release(version, collections):
    """Unpack a release into a folder for collections, and return that folder."""
    folder = collections / "ansible_collections/quietcore/linux"
    folder.mkdir(parents=True)
    archive = _git("archive", COMMITS[version])
    subprocess.run(["tar", "-x", "-C", folder, "--exclude=.collections"], input=archive, check=True)
    return collections


def manual_of(version):
    """Return the text of each page of a release's manual, by its path."""
    paths = _git("ls-tree", "-r", "--name-only", COMMITS[version], "README.md", "docs").decode().split()
    return {path: _git("show", f"{COMMITS[version]}:{path}").decode() for path in paths if path.endswith(".md")}
