import codecs

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reknit.errors import Rejected
from reknit_services.common.markdown.sections import Section

TOOLS = Section("tools", "## Tools", 300)
OTHER = Section("other", "## Other", 300)

pieces = st.sampled_from(["\n", "\r\n", "\r", "## Tools", "# Top", "```", "text", "é", " ", "\x0c", "\u2028"])
texts = st.lists(pieces).map("".join)
encodings = st.sampled_from(["utf-8", "utf-8-sig", "latin-1"])
entries = st.lists(st.text() | st.just("<!-- reknit:tools:end -->"), min_size=1)


@given(texts, encodings, entries, entries)
def test_writing_rewriting_and_removing_leave_a_persons_bytes(text, encoding, first, second):
    original = text.encode(encoding, "replace")
    written = TOOLS.spliced(TOOLS.spliced(original, first), second)
    assert written == TOOLS.spliced(original, second) != original
    assert TOOLS.spliced(written, []) == original


def test_it_goes_under_a_persons_heading_in_their_line_ending():
    before, after = codecs.BOM_UTF8 + b"## Tools\r\nmine\r\n### More\r\nalso\r\n", b"\r\n## Style\r\nend"
    written = TOOLS.spliced(before + after, ["- one\n- two"])
    assert written.startswith(before) and written.endswith(after)
    assert written.count(b"## Tools") == 1
    assert written.count(b"\n") == written.count(b"\r\n")


def test_sections_and_later_text_do_not_disturb_each_other():
    both = OTHER.spliced(TOOLS.spliced(b"mine", ["- a"]), ["- b"]) + b"later"
    assert TOOLS.spliced(both, ["- a"]) == both
    assert OTHER.spliced(TOOLS.spliced(both, []), []).split() == [b"mine", b"later"]


def test_it_is_bounded_and_says_what_is_left_out():
    body = TOOLS.spliced(b"", [f"- entry {i}" for i in range(1000)]).split(b"\n")[1:-2]
    assert len(b"\n".join(body)) <= 300
    assert body[-1] == b"%d more did not fit." % (1000 - sum(line.startswith(b"- ") for line in body))


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-be", "utf-32"])
def test_a_file_in_a_wide_encoding_is_left_alone_with_the_cause(tmp_path, encoding):
    (path := tmp_path / "TOOLS.md").write_text("## Tools", encoding)
    with pytest.raises(Rejected, match=r"TOOLS\.md: it is not UTF-8"):
        TOOLS.write(path, ["- a"])
    assert path.read_text(encoding) == "## Tools"


def test_damaged_marks_are_refused(tmp_path):
    damaged = TOOLS.spliced(b"", ["- a"]).replace(b"<!-- reknit:tools:end -->", b"my own words")
    (tmp_path / "TOOLS.md").write_bytes(damaged)
    with pytest.raises(Rejected, match="damaged"):
        TOOLS.write(tmp_path / "TOOLS.md", ["- b"])
    assert (tmp_path / "TOOLS.md").read_bytes() == damaged
