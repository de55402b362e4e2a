"""Code in a model's reply becomes an edit only where it clearly is one."""

import pytest

from reknit_services.builder.rules.replied_code import applied

SOURCE = "LIMIT = 3\n\n\nclass Shop:\n    @monitored\n    def count(self, n):\n        return n\n"
SCRIPT = 'set -eu\n# The title is optional.\necho "Dear $1$2"\n'


def test_a_function_is_replaced_and_gets_what_it_needs():
    code = "import math, os\nimport sys\nLIMIT = 9\n"
    code += "def count(self, n):\n    return math.ceil(n) + LIMIT\ncount(1, 2)"
    assert applied(f"Before:\n```\n{SOURCE}```\nAfter:\n```python\n{code}\n```", "a.py", SOURCE) == (
        "LIMIT = 3\n\n\nimport math, os\n\n"
        "class Shop:\n    @monitored\n    def count(self, n):\n        return math.ceil(n) + LIMIT\n"
    )


def test_a_whole_module_replaces_the_file_unless_it_drops_a_decorator():
    source = "RATE = 1\n\n@watched\ndef run(n):\n    return n * RATE\n"
    fixed = source.replace("= 1", "= 2")
    assert applied(f"```\n{fixed}```", "a.py", source) == fixed
    bare = source.replace("@watched\n", "").replace("*", "/")
    assert applied(f"```\n{bare}```", "a.py", source) == source.replace("*", "/")


def test_a_script_is_replaced_whole():
    fixed = SCRIPT.replace("$2", "${2:-}")
    assert applied(f"```sh\n{fixed}```\nRun it:\n```sh\nsh a.sh team\n```", "a.sh", SCRIPT) == fixed


@pytest.mark.parametrize(
    "code", ["return n + 1", "def other():\n    pass", "def count(:", 'echo "Dear $1${2:-}"']
)
def test_a_fragment_changes_nothing(code):
    assert applied(f"```\n{code}\n```", "a.py", SOURCE) is None
    assert applied(f"```\n{code}\n```", "a.sh", SCRIPT) is None
