"""Walks the roles' own task files, so that the tests' order of steps is the one that Ansible follows.

It knows only the keywords that those files use, and runs one host.
"""

import importlib
from functools import cache

import jinja2
import yaml
from jinja2.nativetypes import NativeEnvironment
from lab.places import PROJECT

JINJA = NativeEnvironment(undefined=jinja2.ChainableUndefined)
OURS = "quietcore.linux."
BUILT_IN = "ansible.builtin."


class TaskFailedError(Exception):
    pass


@cache
def load(role, file):
    return yaml.safe_load((PROJECT / "roles" / role / "tasks" / file).with_suffix(".yml").read_text())


@cache
def template(text):
    return JINJA.from_string(text)


def step_of(action, arguments):
    module = importlib.import_module(f"ansible_collections.quietcore.linux.plugins.action.{action.removeprefix(OURS)}")
    return module.ActionModule.step_for(arguments)


class Walker:
    """`run_step` takes a step and its arguments, and gives the task's result. `reboot` stands for Ansible's module."""

    def __init__(self, run_step, reboot):
        self.run_step, self.reboot = run_step, reboot
        self.variables = {"inventory_hostname": "node1", "omit": None}

    def render(self, value):
        if isinstance(value, dict):
            return {key: self.render(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(self.render, value))
        return template(value).render(self.variables) if isinstance(value, str) and "{{" in value else value

    def walk(self, role, tasks):
        for task in tasks:
            if "when" not in task or self.render(f"{{{{ {task['when']} }}}}"):
                self.variables.update(self.render(task.get("vars", {})))
                for item in self.render(task.get("loop", [None])):
                    self.variables[task.get("loop_control", {}).get("loop_var", "item")] = item
                    (self.block if "block" in task else self.task)(role, task)

    def block(self, role, task):
        try:
            self.walk(role, task["block"])
        except TaskFailedError:
            if "rescue" not in task:
                self.walk(role, task.get("always", []))
                raise
            self.walk(role, task["rescue"])
        self.walk(role, task.get("always", []))

    def task(self, role, task):
        (action,) = (key for key in task if key.startswith((OURS, BUILT_IN)))
        arguments = self.render(task[action] or {})
        if action.startswith(OURS):
            result = self.variables[task.get("register", "unused")] = self.run_step(
                step_of(action, arguments), arguments
            )
            if result.get("failed") or result.get("unreachable"):
                raise TaskFailedError
        elif action.endswith("_tasks"):
            self.walk(role, load(role, arguments if isinstance(arguments, str) else arguments["file"]))
        elif action.endswith("_role"):
            other = arguments["name"].removeprefix(OURS)
            self.walk(other, load(other, arguments["tasks_from"]))
        elif action == f"{BUILT_IN}reboot":
            self.reboot()
        else:
            assert action == f"{BUILT_IN}set_fact", action
            self.variables.update(arguments)
