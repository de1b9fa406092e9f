#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

DOCUMENTATION = r"""
module: _engine
short_description: Internal, the host's side of the roles
description:
  - Passes one request to the engine, which reads, compares and applies settings. It can change in any release.
  - The engine is the host's own copy if that has the controller's digest, and otherwise has to come with the request.
  - It takes its arguments as JSON and uses none of Ansible's libraries, which cost more than most requests.
author: quietcore.linux maintainers (!UNKNOWN)
options:
  request:
    description: The request, encrypted with the key in the environment variable E(QUIETCORE_REQUEST_KEY).
    type: str
    required: true
  reply_key:
    description: The key to encrypt the reply with.
    type: str
    required: true
  digest:
    description: The SHA-256 of the engine.
    type: str
    required: true
  installed:
    description: The path of the host's copy.
    type: str
    required: true
  spare:
    description: Its path on a host where that one is read-only.
    type: str
  program:
    description: The engine, compressed and in Base64.
    type: str
"""

EXAMPLES = r"""
- name: Use a role, not this module
  ansible.builtin.import_role:
    name: quietcore.linux.rt_host
"""

RETURN = r"""
is_installed:
  description: Whether the host's copy is the controller's engine.
  type: bool
  returned: always
reply:
  description: The reply, encrypted.
  type: str
  returned: when there was an engine to run
"""

import sys

# A module that is piped in would import from the working directory first.
while "" in sys.path:
    sys.path.remove("")

import base64
import gc
import hashlib
import json
import os
import zlib

# Ansible puts JSON here, in which no quote can end the string.
ARGUMENTS = r"""<<INCLUDE_ANSIBLE_MODULE_JSON_ARGS>>"""
_LARGEST_PROGRAM = 16 * 2**20


def _installed_copy(path: str) -> bytes:
    """Return the bytes of the host's copy of the engine, or no bytes if it cannot be read."""
    try:
        # Not blocking, so that a pipe in the file's place cannot hang a run.
        with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
            return file.read(_LARGEST_PROGRAM) or b""
    except OSError:
        return b""


def run(arguments: "dict[str, str]") -> "dict[str, object]":
    """Load the engine, from the host's copy or from the arguments, and return the module's result for the request."""
    if sys.version_info < (3, 9):  # noqa: UP036 - this file alone also runs on older ones
        return {"failed": True, "msg": "its Python is too old. Set ansible_python_interpreter to 3.9 or newer."}
    copies = (_installed_copy(arguments.get(place) or "") for place in ("installed", "spare"))
    program = next((copy for copy in copies if hashlib.sha256(copy).hexdigest() == arguments["digest"]), b"")
    is_installed = bool(program)
    if not is_installed:
        if not arguments.get("program"):
            return {"is_installed": False}
        program = zlib.decompress(base64.b64decode(arguments["program"]))
    # The bytes that were checked are the ones that run, whatever happens to the file meanwhile.
    start, end = json.loads(program.rpartition(b"\n")[2])["__main__.py"]
    exec(program[start:end] + b"\nmake_importable(archive)", {"__name__": "start", "archive": program})
    from quietcore._engine.requests import READERS, answer  # type: ignore[import-not-found]  # noqa: PLC0415
    from quietcore._sealing import seal, unseal  # type: ignore[import-not-found]  # noqa: PLC0415

    request = unseal(arguments["request"], os.environ.pop("QUIETCORE_REQUEST_KEY"))
    if arguments.get("_ansible_check_mode") and request["do"] not in READERS:
        return {"failed": True, "msg": f"The request {request['do']} writes, and this is check mode."}
    return {"is_installed": is_installed, "reply": seal(answer(request, program), arguments["reply_key"])}


if __name__ == "__main__":
    # Loading the engine makes many objects and no garbage, and the process is short.
    gc.disable()
    print(json.dumps(run(json.loads(ARGUMENTS))))
    # Python would otherwise search them for garbage as it ends.
    gc.freeze()
