"""The examples in the README and the docs.

What a `print` or a command shows is the comment after it, where "..." stands for anything and spaces are loose.
"""

import doctest
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import command, write_folder
from PIL import Image

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


def pages_with(language):
    return [pytest.param(page, id=page.name) for page in PAGES if blocks(page, language)]


def assert_shows(output, expected):
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    assert doctest.OutputChecker().check_output(expected, output, flags), f"{output!r} is not {expected!r}"


@pytest.fixture
def folder(views, tmp_path):
    write_folder(tmp_path / "photos", views[:5], ["ada", "bob", "cy", "di", "ed"])
    write_folder(tmp_path / "newcomers", views[5:7], ["flo", "gus"])
    Image.fromarray(views[1, 0]).save(tmp_path / "visitor.png")
    return tmp_path


@pytest.mark.parametrize("page", pages_with("python"))
def test_python_examples(page, folder):
    code = "\n".join(blocks(page, "python"))
    expected = re.findall(r"print\(.*\)\s+# (.*)", code)
    assert len(expected) == code.count("print(")
    (folder / "example.py").write_text(code, encoding="utf-8")
    result = subprocess.run(
        [sys.executable, "example.py"], cwd=folder, capture_output=True, text=True, timeout=200, check=False
    )
    assert result.returncode == 0, result.stderr
    assert_shows(result.stdout, "\n".join(expected))


@pytest.mark.parametrize("page", pages_with("sh"))
def test_commands(page, folder):
    for line, comments in re.findall(r"(.+)\n((?:#.*\n)*)", "".join(blocks(page, "sh"))):
        program, *arguments = shlex.split(line, comments=True)
        assert program == "l1query"
        assert_shows(command(*arguments, cwd=folder).stdout, re.sub(r"(?m)^# ", "", comments))


def test_links_lead_somewhere():
    for page in PAGES:
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text(encoding="utf-8")):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
