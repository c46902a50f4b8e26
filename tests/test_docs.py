"""Check the manual's commands, examples and links."""

import re
import runpy
import shlex
import shutil
import tomllib
from pathlib import Path

import click
import pytest

from pipeline.cli.main import root_command
from pipeline.config.root import parse_config
from tests.support.commands import run_waldo

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
parametrize_pages = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def extract_code_blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def strip_code_blocks(page):
    return re.sub(r"^```.*?^```", "", page.read_text("utf-8"), flags=re.M | re.S)


@parametrize_pages
def test_indented_commands_run_in_order_in_an_empty_directory(page, tmp_path):
    shutil.copytree(ROOT / "config", tmp_path / "config")
    for line in re.findall(r"^    waldo (.*)", strip_code_blocks(page), re.M):
        arguments = shlex.split(line, comments=True)
        expanded = [
            match
            for argument in arguments
            for match in (tmp_path.glob(argument) if "*" in argument else [argument])
        ]
        run_waldo(*expanded, cwd=tmp_path)


@parametrize_pages
def test_documented_commands_and_options_exist(page):
    for name, arguments in re.findall(
        r"(?:`|^ *)waldo ([a-z]+)([^`#\n]*)", page.read_text("utf-8"), re.M
    ):
        if name != "recording":  # The format's name, in a file's header.
            command = root_command.get_command(click.Context(root_command), name)
            if isinstance(command, click.Group) and arguments.split():
                command = command.commands[arguments.split()[0]]
            options = {
                "--help",
                *(
                    flag
                    for parameter in command.params
                    for flag in (*parameter.opts, *parameter.secondary_opts)
                ),
            }
            assert set(re.findall(r"(?<= )--[a-z-]+", arguments)) <= options, (name, arguments)


@parametrize_pages
def test_config_examples_are_valid(page):
    for example in map(tomllib.loads, extract_code_blocks(page, "toml")):
        tables = {
            "camera": {"name": "front", "source": "0"},
            "pipeline": {"name": "a", "detector": "blob"},
        }
        for table_name, required in tables.items():
            value = example.get(table_name, {})
            example[table_name] = [
                required | table for table in (value if isinstance(value, list) else [value])
            ]
        example["camera"][0].pop("pipeline", None)
        assert parse_config(example).pipelines


@parametrize_pages
def test_python_examples_run(page):
    namespace = {}
    for example in extract_code_blocks(page, "python"):
        code = compile(example, str(page), "exec")
        if namespace or "from pipeline" in example:  # The other examples are robot code.
            exec(code, namespace)


@parametrize_pages
def test_relative_links_and_anchors_resolve(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", strip_code_blocks(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", strip_code_blocks(target), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", t.lower()).replace(" ", "-") for t in headings]


def test_config_reference_is_up_to_date():
    script = runpy.run_path(str(ROOT / "docs" / "make_config_page.py"))
    assert script["PAGE"].read_text("utf-8") == script["render_page"](), (
        "run docs/make_config_page.py"
    )
