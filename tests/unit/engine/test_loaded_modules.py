"""The engine is compiled at every run, so a run loads only what it needs."""

import json
import subprocess
import sys

from ansible_collections.quietcore.linux.plugins.module_utils._engine import requests
from ansible_collections.quietcore.linux.plugins.plugin_utils._program import PROGRAM

NOT_NEEDED = (
    *("_engine.writers", "_engine.messages", "_engine.guests", "_engine.trial", "_engine.services"),
    *("_engine.survey.ports", "_machine.apparmor", "_measure", "_domain.document"),
    *("_machine.hand_tuning", "_machine.script_lines", "_machine.ubuntu_pro", "_settings.loaders.entries"),
    "_credentials",
)
ANSWER = """
import json, sys
archive = open(sys.argv[1], "rb").read()
start, end = json.loads(archive.rpartition(b"\\n")[2])["__main__.py"]
exec(archive[start:end] + b"\\nmake_importable(archive)", {"__name__": "start", "archive": archive})
from quietcore._engine.requests import answer
reply = answer(json.load(sys.stdin), archive)
print(json.dumps([reply, [name for name in sys.modules if name.startswith("quietcore.")]]))
"""


def loaded_by_a_second_tune(rt, monkeypatch):
    rt.settle()
    sent, answer = [], requests.answer
    monkeypatch.setattr(requests, "answer", lambda request, program: sent.append(request) or answer(request, program))
    assert not rt.tune().changed
    (request,) = sent
    (path := rt.folder / "engine.pyz").write_bytes(PROGRAM)
    printed = subprocess.check_output([sys.executable, "-c", ANSWER, path], input=json.dumps(request), text=True)
    reply, names = json.loads(printed)
    assert reply["rows"] and "error" not in reply
    return names


def test_a_tune_that_changes_nothing_loads_no_code_for_writing_or_for_guests(rt, monkeypatch):
    names = loaded_by_a_second_tune(rt, monkeypatch)
    assert "quietcore._engine.core.converge" in names
    assert [name for name in names if name.removeprefix("quietcore.").startswith(NOT_NEEDED)] == []
