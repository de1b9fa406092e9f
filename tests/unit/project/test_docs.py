import importlib
import re

import pytest
import yaml
from ansible_collections.quietcore.linux.plugins.plugin_utils._options import ROLES, SPECS
from ansible_collections.quietcore.linux.plugins.plugin_utils._plan.build import CONCERNS, TUNING_ROLES
from ansible_collections.quietcore.linux.plugins.plugin_utils._plan.resolve.inputs import read_inputs
from docs.files import generated
from lab.places import PROJECT
from releases.interface import arguments_of

from docs import roles, settings

NOT_INSTALLED = set(yaml.safe_load((PROJECT / "galaxy.yml").read_text())["build_ignore"])
PAGES = sorted([PROJECT / "README.md", *PROJECT.glob("docs/**/*.md"), *PROJECT.glob("roles/*/README.md")])


def anchors_in(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_the_generated_files_are_current():
    assert [path for path, text in generated().items() if path.read_text() != text] == [], "run: make docs"


class NotingReads(dict):
    read = frozenset()

    def __getitem__(self, name):
        self.read |= {name}
        return super().__getitem__(name)


@pytest.mark.parametrize("role", TUNING_ROLES)
def test_a_role_takes_every_variable_that_its_plan_reads(role):
    seen = settings.describe_example()
    for kind, variables in settings.CASES.values():
        options = NotingReads(settings.options_with(variables))
        inputs = read_inputs(options, seen, kind=kind, sources={})
        for concern in CONCERNS.values():
            list(concern.planner(inputs) if role in concern.roles else ())
        assert options.read - set(roles.accepted(role)) == set()


@pytest.mark.parametrize(
    "page",
    [*PAGES, PROJECT / "CHANGELOG.md", *PROJECT.glob("examples/*/README.md")],
    ids=lambda page: str(page.relative_to(PROJECT)),
)
def test_links_lead_somewhere_and_variables_exist(page):
    text = page.read_text()
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        assert (target := page.parent / (name or page.name)).exists()
        assert not NOT_INSTALLED & set(target.resolve().relative_to(PROJECT).parts[:1]), f"{name} is only in a clone"
        assert not anchor or anchor in anchors_in(target), f"{name}#{anchor}"
    # rt_group_sched is an argument of the kernel.
    named = set(re.findall(r"\brt_[a-z_]*[a-z]\b", text)) - {"rt_group_sched"}
    assert (
        named - {*SPECS, *ROLES, "rt_hosts", "rt_guests", "rt_hypervisors", "rt_facts", "rt_machine", "rt_result"}
        == set()
    )


@pytest.mark.parametrize("name", sorted({path.stem for path in PROJECT.glob("plugins/modules/*.py")} - {"_engine"}))
def test_a_modules_documentation_matches_its_arguments(name):
    module = importlib.import_module(f"ansible_collections.quietcore.linux.plugins.modules.{name}")

    def rules(options):
        keys = ("type", "elements", "required", "default", "choices")
        return {option: {key: spec[key] for key in keys if key in spec} for option, spec in options.items()}

    assert rules(yaml.safe_load(module.DOCUMENTATION)["options"]) == rules(arguments_of(name))


def test_the_manual_names_every_public_plugin_and_playbook_and_each_plugin_has_an_example():
    manual = "".join(page.read_text() for page in PAGES if page.parent.name != "roles")
    plugins = [*PROJECT.glob("plugins/modules/[a-z]*.py"), *PROJECT.glob("plugins/filter/[a-z]*.py")]
    names = [path.stem for path in (*plugins, *PROJECT.glob("playbooks/*.yml"))]
    assert [name for name in names if not re.search(rf"`(quietcore.linux.)?{name}`", manual)] == []
    examples = {path.stem: path.read_text().partition("EXAMPLES")[2].partition("RETURN")[0] for path in plugins}
    assert [name for name, example in examples.items() if f"quietcore.linux.{name}" not in example] == []


def test_the_readme_lists_every_page():
    linked = set(re.findall(r"\]\((docs/[^)#]*\.md)\)", (PROJECT / "README.md").read_text()))
    assert linked == {str(page.relative_to(PROJECT)) for page in PROJECT.glob("docs/**/*.md")}
