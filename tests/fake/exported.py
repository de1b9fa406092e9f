"""Exports a plan, and runs its script on a fake machine, in such a way that it cannot reach the real one."""

import os
import re
import shutil
import subprocess

SCRIPT = "rootfs/etc/init.d/S95quietcore"
SHELLS = ("dash", "busybox")
_NOBODY = 65534
# The only programs that the script may start. Its PATH is empty.
_HARMLESS = ("awk", "cat", "mkdir", "sed")
# Functions, since BusyBox's shell can prefer its own programs to those on the PATH.
_STAND_IN = '{name}() {{ (IFS="\t"; printf "{name}\\t%s\\n" "$*") >>stubs/script.log; {true}; }}'


def export(rt, folder, **variables):
    """Capture the machine and export its plan. Gives the host's folder."""
    ran = rt.step("plan", rt_sysroot=rt.capture(**variables), rt_export_dir=str(folder), **variables)
    assert not ran.error, ran.error
    return folder / "node1"


def confined(script, shell):
    """The script with the working directory as its root, and stand-ins for the commands that change a kernel."""
    code = re.sub(r"(?m)^\s*#.*", "", script)
    rooted = re.sub(r"""\$root"?'?/|/dev/null""", "ROOT", code)
    assert not re.findall(r"(?<![\w/*\]-])/(?:proc|sys|run|dev|etc|s?bin|usr)\b.*", rooted), "a path without the root"
    assert re.findall(r"\broot=.*", code) == ["root="]
    prefix = f"{shutil.which('busybox')} " if shell == "busybox" else ""
    lines = [f'{name}() {{ {prefix + name if prefix else shutil.which(name)} "$@"; }}' for name in _HARMLESS]
    # Each starts a process, as the real command would.
    lines += [_STAND_IN.format(name=name, true=shutil.which("true")) for name in ("chrt", "swapoff", "modprobe")]
    return script.replace("\nroot=\n", "\n".join(["", *lines, "root=.", ""]))


def prepare(machine, script, shell):
    """Put the confined script on the machine. Gives a function that runs it, never as root."""
    assert "stubs/state.json" in machine
    assert not (machine.root / "etc").is_symlink()
    machine["stubs/script"] = confined(script, shell)
    user = {"user": _NOBODY, "group": _NOBODY, "extra_groups": []} if os.geteuid() == 0 else {}
    for path in (machine.root, *machine.root.rglob("*")) if user else ():
        os.lchown(path, _NOBODY, _NOBODY)
    argv = [shutil.which(shell), *(["sh"] if shell == "busybox" else []), "stubs/script"]
    options = {
        "cwd": machine.root,
        "env": {"PATH": "/nonexistent"},
        "stdin": subprocess.DEVNULL,
        "timeout": 120,
        **user,
    }
    return lambda word="start": subprocess.run([*argv, word], capture_output=True, text=True, check=False, **options)


def run_script(machine, folder, shell="dash", word="start"):
    """Run an export's script, and then pass its commands to the fake machine."""
    run = prepare(machine, (folder / SCRIPT).read_text(), shell)
    done = run(word)
    if "stubs/script.log" in machine:
        for line in machine["stubs/script.log"].splitlines():
            machine.command(*line.split("\t"))
        del machine["stubs/script.log"]
    return done
