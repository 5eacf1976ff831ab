"""The manual's commands run, in order, in an empty folder; and its tables agree with the models."""

import re
import subprocess
from pathlib import Path

import pytest
from support.commands import REPOSITORY, environment

import entrosweep

PAGES = [REPOSITORY / "README.md", *sorted((REPOSITORY / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands(here, page):
    names = {}
    for language, code in re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE):
        assert language in ("sh", "python", "toml", "text", "csv")
        if language == "toml" and (name := re.match(r"# (\S+\.toml)\n", code)):
            Path(name[1]).write_text(code)
        elif language == "python":
            exec(code, names)
        elif code.startswith("scripts/"):  # these set the checkout up, so it is CI that runs them
            assert all(line.split()[0] in (REPOSITORY / ".ci/run").read_text() for line in code.splitlines())
        elif language == "sh" and not code.startswith("# needs a cluster"):
            done = subprocess.run(["bash", "-euc", code], env=environment(), capture_output=True, text=True)
            assert done.returncode == 0, f"{code}\n{done.stderr}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for file, _, anchor in (link.partition("#") for link in re.findall(r"\]\(([^)\s]+)\)", page.read_text())):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]


@pytest.mark.parametrize(("model", "page"), [("moments", "moments.md"), ("network", "networks.md")])
def test_parameter_tables(model, page):
    text, declared = (REPOSITORY / "docs" / page).read_text(), entrosweep.describe_models(model)[model]
    for parameter in declared["parameters"]:
        row = re.search(rf'^\| `"?{parameter["name"]}"?` \|([^|]*)\|', text, re.MULTILINE)
        assert row, f"{parameter['name']} has no row"
        if (default := parameter["default"]) is not None:
            assert re.sub(r"\.0\b|[()\[\]]", "", str(default)) in row[1], (
                f"{parameter['name']} has another default"
            )
    assert [output["name"] for output in declared["outputs"] if f"`{output['name']}`" not in text] == []


@pytest.mark.parametrize("name", entrosweep.examples())
def test_every_example_has_its_inputs(here, name):
    entrosweep.write_example(name)
    assert entrosweep.plan(f"{name}.toml")["new"] > 0
