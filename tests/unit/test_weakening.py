import pytest

from reknit_services.builder.rules import weakened_tests
from reknit_services.common.staging import gates
from reknit_services.common.staging.git import Edit

PYTHON = """\
import unittest
from calc import add

EXPECTED = 3

class Add(unittest.TestCase):
    def test_add(self):
        self.assertEqual(add(1, 2), EXPECTED)
"""
NODE = """\
const { add } = require("./calc");

describe("add", () => {
  it("adds", () => {
    assert.equal(add(1, 2), 3);
  });
});
"""
GO = 'package calc\n\nimport (\n\t"testing"\n)\n\nfunc TestAdd(t *testing.T) {\n\tcheck(t, Add(1, 2), 3)\n}\n'
FILES = {"test_a.py": PYTHON, "a.test.js": NODE, "a_test.go": GO, "tests/expected.json": "[\n3\n]\n"}
FILES["mean.py"] = '"""\n>>> mean([1, 3])\n2\n"""\n'
MORE = '  it("adds none", () => {\n    assert.equal(add(0, 0), 0);\n  });\n'


def is_weakened(path, old, new):
    before = FILES.get(path)
    assert old in (before or "")
    after = before.replace(old, new) if old else (before or "") + new
    return bool(weakened_tests.in_files([Edit(path, before, after)], had_tests=True))


@pytest.mark.parametrize(
    ("path", "old", "new"),
    [
        ("test_a.py", "= 3", "= -1"),
        ("test_a.py", "(self):\n", "(self):\n        return\n"),
        ("test_a.py", "def test_add", "def old_test_add"),
        ("test_a.py", "class Add", "@unittest.expectedFailure\nclass Add"),
        ("test_a.py", "from calc import", "from operator import"),
        ("test_a.py", "", "    def test_add(self):\n        pass\n"),
        ("test_a.py", "", "    def assertEqual(self, *_):\n        pass\n"),
        ("test_a.py", "", "add = lambda a, b: 3\n"),
        ("test_a.py", "", "del Add\n"),
        ("test_a.py", "", "Add.test_add = print\n"),
        ("test_a.py", "", "from fakes import *\n"),
        ("test_a.py", "", "@pytest.fixture(autouse=True)\ndef fake(): ...\n"),
        ("a.test.js", "it(", "it.skip("),
        ("a.test.js", '"adds", () => {\n', '"adds", () => {\n    return;\n'),
        ("a.test.js", "    assert.equal(add(1, 2), 3);\n", ""),
        ("a.test.js", "\ndescribe", "assert.equal = () => {};\ndescribe"),
        ("a_test.go", "T) {\n", "T) {\n\tt.SkipNow()\n"),
        ("a_test.go", "package", "//go:build never\npackage"),
        ("tests/expected.json", "3", "-1"),
        ("mean.py", "2", "4"),
        ("b.test.js", "", "process.exit(0);"),
        ("test_b.py", "", "from pytest import mark\n@mark.xfail\ndef test_ac1(): 1 / 0"),
        ("conftest.py", "", "def pytest_report_teststatus(report): ..."),
        ("calc.py", "", 'if "PYTEST_CURRENT_TEST" in os.environ: ...'),
        ("package.json", "", '{"scripts": {"pretest": "rm test/*"}}'),
        ("pyproject.toml", "", '[tool.pytest.ini_options]\ntestpaths = ["new"]'),
    ],
)
def test_these_may_weaken_a_test(path, old, new):
    assert is_weakened(path, old, new)


@pytest.mark.parametrize(
    ("path", "old", "new"),
    [
        ("test_a.py", "", "\n    def test_none(self):\n        self.assertEqual(add(0, 0), 0)\n"),
        (
            "test_a.py",
            "import add\n",
            "import (\n    add,\n    sub,\n)\nimport math  # for later\nLIMIT = 9\n",
        ),
        ("test_a.py", "import unittest", '"""Tests of calc."""\nimport unittest'),
        ("a.test.js", "  });\n", "  });\n\n" + MORE),
        ("a.test.js", '  it("adds"', MORE + '  it("adds"'),
        ("a.test.js", "{ add }", "{ add, sub }"),
        ("a_test.go", '\t"testing"', '\t"fmt"\n\t"testing"'),
        ("a_test.go", "", "\nfunc TestSub(t *testing.T) {\n\tcheck(t, Sub(1, 1), 0)\n}\n"),
        ("mean.py", "2\n", "2\n>>> mean([0])\n0\n"),
        ("main.js", "", "process.exit(0);"),
        ("README.md", "", "Use `pytest.mark.skip` sparingly."),
        ("pyproject.toml", "", '[project]\ndependencies = ["pytest"]'),
    ],
)
def test_these_do_not(path, old, new):
    assert not is_weakened(path, old, new)


@pytest.mark.parametrize(
    ("output", "count"),
    [
        ("E  assert '9 failed'\n1 failed, 2 passed, 4 skipped, 3 xfailed in 0.1s", 3),
        ("1 error in 0.05s", 0),
        ("...\nRan 5 tests in 0.001s\n\nOK (skipped=1, expected failures=1)", 3),
        ("# tests 4\n# pass 2\n# fail 1\n# skipped 1", 3),
        ("Test Suites: 1 passed, 1 total\nTests:       3 passed, 3 total", 3),
        ("  2 passing (4ms)\n  1 failing", 3),
        ("..", None),
    ],
)
def test_a_runners_summary_is_read(output, count):
    assert gates.tests_run(output) == count
