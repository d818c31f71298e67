"""The package's declared dependencies, and the completeness of its documentation. import-linter checks the layers."""

import ast
import importlib.metadata
import re
import sys
import tomllib

import pytest
from samples import REPOSITORY_ROOT

import kw2v
from kw2v.cli.main import COMMANDS

MARKDOWN_FILES = [*REPOSITORY_ROOT.glob("*.md"), *sorted(REPOSITORY_ROOT.glob("docs/*.md"))]


def iter_imported_packages(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield node.module.partition(".")[0]


def normalize_distribution_name(requirement):
    return re.match(r"[\w-]+", requirement)[0].lower().replace("_", "-")


def read_page(name):
    return (REPOSITORY_ROOT / name).read_text("utf-8")


def test_each_imported_package_is_a_declared_dependency():
    project = tomllib.loads(read_page("pyproject.toml"))["project"]
    requirements = (
        project["dependencies"] + project["optional-dependencies"]["cuda"] + project["optional-dependencies"]["mpi"]
    )
    declared = set(map(normalize_distribution_name, requirements))
    imported = {name for path in (REPOSITORY_ROOT / "kw2v").rglob("*.py") for name in iter_imported_packages(path)}
    distributions = importlib.metadata.packages_distributions()
    undeclared = [
        name
        for name in imported - {"kw2v", "_typeshed", *sys.stdlib_module_names}
        if declared.isdisjoint(map(normalize_distribution_name, distributions.get(name, [name])))
    ]
    assert undeclared == []


def test_each_public_name_and_command_is_documented():
    assert [name for name in kw2v.__all__ if not re.search(rf"\b{name}\b", read_page("docs/python.md"))] == []
    assert [name for name in COMMANDS if not re.search(rf"\b{name}\b", read_page("docs/commands.md"))] == []


def test_the_architecture_page_lists_the_layers_that_import_linter_checks():
    layers = tomllib.loads(read_page("pyproject.toml"))["tool"]["importlinter"]["contracts"][0]["layers"]
    expected = [name for layer in layers[-2:0:-1] for name in layer.split(" | ")]
    assert re.findall(r"^\| `(\w+)/` \|", read_page("docs/architecture.md"), re.MULTILINE) == expected


@pytest.mark.parametrize("path", MARKDOWN_FILES, ids=lambda path: path.name)
def test_each_relative_link_resolves(path):
    broken_links = []
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", path.read_text("utf-8")):
        target_path = path.parent / target if target else path
        if not target_path.exists():
            broken_links.append(target)
        elif anchor and target_path.suffix == ".md":
            headings = re.findall(r"^#+ (.*)", target_path.read_text("utf-8"), re.MULTILINE)
            if anchor not in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]:
                broken_links.append(f"{target}#{anchor}")
    assert broken_links == []
