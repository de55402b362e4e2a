import asyncio
import gzip
import ssl
import threading
from types import SimpleNamespace

import msgspec
import pytest

from reknit.model.jobs import BUILD, JOBS, Build
from reknit.model.research import RESEARCH, START_RESEARCH, Inquiry
from reknit.settings.evolve import ResearchSettings
from reknit.util import paths
from reknit_services.common import llm
from reknit_services.research import web_search
from reknit_services.research.fetch import Fetcher, is_allowed
from reknit_services.research.rules import queries
from support.evolutions import put
from support.projects import Coder, Project
from support.servers import certificate
from support.waiting import eventually
from support.web import Web, pages_about

TASK = "Add invoice parsing"


@pytest.fixture
def web():
    with Web(pages_about("invoice parsing")) as web:
        yield web


async def research(fleet, **fields):
    inquiry = msgspec.convert({"id": "r1", "task": TASK} | fields, Inquiry)
    await fleet.ask(START_RESEARCH.at(paths.workspace_id(fleet.workspace)), inquiry)
    await eventually(lambda: fleet.events("research.finished"))
    return await fleet.record(RESEARCH, "r1")


@pytest.mark.parametrize(
    ("task", "count"),
    [
        ("Rename the total function", 0),
        ("Cache totals using redis", 0),
        ("Send receipts with the Stripe API", 4),
        ("Research first. Rename the total function", 3),
        ("Research and implement a rate limiter", 3),
        ("Rename the research function", 0),
        ("Sign requests as in RFC 9421", 4),
        ("Round the totals. I am not sure whether tax is rounded per line.", 1),
    ],
)
def test_when_to_research(task, count):
    questions = queries.questions(Inquiry(id="r", task=task, if_needed=True), {"redis"}, 2030)
    assert len(questions) == count
    assert all(2 <= len(set(question.phrasings)) <= 3 for question in questions)


async def test_a_bug_fails_the_research_after_one_round_of_searches(fleet, web, monkeypatch):
    studies = []

    def draw(*_):
        studies.append(1)
        raise KeyError("a bug")

    monkeypatch.setattr("reknit_services.research.rules.evidence.draw", draw)
    await fleet.start("research", research=web.settings)
    failed = await research(fleet)
    assert (failed.status, failed.reason) == ("failed", "the research worker failed (KeyError); see its log")
    assert studies == [1]


def test_official_pages_are_read_first():
    urls = ["https://reddit.com/a", "https://a.test/blog/b", "https://docs.a.test/c", "https://ours.test/d"]
    assert queries.ranked([urls], ["ours.test"]) == urls[::-1]


async def test_a_specification_cites_cross_checks_and_keeps_conflicts(fleet, web):
    (fleet.workspace / "billing.py").write_text("import os\ndef parse_invoice(): ...\n")
    await fleet.start("research", research=web.settings)
    done = await research(fleet, task=f"{TASK} with password=hunter2hunter2", cause="c1")
    text = done.specification.markdown
    lines = text.splitlines()

    assert "Sources: 3" in text
    for section in ("Objective", "Requirements", "Technical Decisions", "Acceptance Criteria", "Sources"):
        assert f"## {section}" in lines
    assert any("small sample" in line and line.endswith("Source: [1], [2]") for line in lines)
    assert any("empty case" in line and "unverified" in line for line in lines)
    assert any("conflict" in line and "30 seconds" in line and "90 seconds" in line for line in lines)
    assert "billing.py:2" in text
    assert len(web.searches) == 6
    assert "hunter2" not in repr(web.searches) + repr(done)
    assert (await fleet.events("research.finished"))[0]["cause"] == "c1"


@pytest.mark.parametrize(
    ("provider", "header", "value"), [("exa", "x-api-key", "k1"), ("tavily", "Authorization", "Bearer k1")]
)
async def test_hosted_providers(fleet, web, monkeypatch, provider, header, value):
    monkeypatch.setenv(f"{provider.upper()}_API_KEY", "k1")
    await fleet.start("research", research=web.settings | {"provider": provider})
    done = await research(fleet, questions=["Is invoice parsing slow?", "Which fonts exist?"])
    assert len(done.findings.pages) == 3
    assert done.findings.gaps == ["Insufficient data found for: Which fonts exist?"]
    assert all(headers[header] == value and body["query"] for body, headers in web.searches)


async def test_a_provider_that_refuses_says_how_to_fix_it(fleet, web):
    web.search_status = 403
    await fleet.start("research", research=web.settings)
    done = await research(fleet)
    assert done.status == "failed"
    assert "search.formats" in done.reason


async def test_a_busy_provider_is_asked_again_after_the_wait_that_it_names(web, monkeypatch):
    waits = []

    async def sleep(seconds):
        waits.append(seconds)

    monkeypatch.setattr(web_search, "asyncio", SimpleNamespace(**vars(asyncio) | {"sleep": sleep}))
    web.search_replies = [(429, "", {"Retry_After": "7"}), (503, "", {})]
    found = await web_search.search(ResearchSettings(**web.settings), ["a"])
    assert (len(found.results["a"]), found.problems) == (3, [])
    assert len(waits) == 2 and waits[0] == 7


@pytest.mark.parametrize(
    ("provider", "reply", "reason"),
    [
        (
            "tavily",
            (432, '{"detail": {"error": "Key k1x is over its plan"}}', {}),
            r"432 .Key \[REDACTED. is over",
        ),
        ("exa", (402, '{"requestId": "1", "error": "No credits left"}', {}), r"402 .No credits left.$"),
        ("searxng", (429, "Too Many Requests", {"Retry_After": "3600"}), "3600 s; set server.limiter"),
        (
            "searxng",
            (200, '{"results": [], "unresponsive_engines": [["google", "CAPTCHA"]]}', {}),
            "google: CAPTCHA",
        ),
    ],
)
async def test_a_failed_search_gives_the_providers_own_reason(web, monkeypatch, provider, reply, reason):
    monkeypatch.setenv(f"{provider.upper()}_API_KEY", "k1x")
    web.search_replies = [reply]
    with pytest.raises(web_search.SearchFailed, match=reason):
        await web_search.search(ResearchSettings(**web.settings | {"provider": provider}), ["a"])
    assert len(web.searches) == 1


async def test_searches_that_failed_are_named_in_the_specification(fleet, web):
    web.search_replies = [(402, '{"error": "No credits left"}', {})] * 2
    await fleet.start("research", research=web.settings)
    text = (await research(fleet)).specification.markdown
    assert "2 of 6 searches failed" in text and "No credits left" in text and "Sources: 3" in text


@pytest.mark.parametrize(
    ("text", "encoding", "header", "head"),
    [
        ("請求書の解析", "shift_jis", "", '<meta charset="Shift_JIS">'),
        (
            "Разбор счёта",
            "cp1251",
            "",
            '<meta http-equiv="Content-Type" content="text/html; charset=windows-1251">',
        ),
        ("“Café”", "cp1252", "; charset=ISO-8859-1", ""),
        ("Café", "utf-16", "", ""),
        ("Café", "utf-8", "; charset=no-such", ""),
    ],
)
async def test_a_page_is_decoded_by_its_declared_charset(web, text, encoding, header, head):
    body = f"{head}<p>{text}</p>".encode(encoding)
    web.pages["/old"] = lambda request: request.reply(200, body, Content_Type=f"text/html{header}")
    assert (await Fetcher(ResearchSettings(**web.settings)).fetch(f"{web.url}/old")).text == text


async def test_no_provider_is_stated(fleet):
    await fleet.start("research")
    assert "No search provider" in (await research(fleet)).specification.markdown


@pytest.mark.parametrize("author", ["agent", "model"])
async def test_only_citations_that_hold_count(fleet, web, monkeypatch, author):
    web.pages["/short"] = lambda request: request.reply(302, Location="/guide")
    true = "you should test invoice parsing, on a small sample"
    cited = [
        [("/guide", true), ("/guide?again#top", true), ("/short", true)],
        [("/guide", "Invoice parsing never needs any tests")],
        [("/missing", true)],
        [("/guide", "You")],
    ]
    claims = [
        {"text": f"# Claim {n}", "sources": [{"url": web.url + path, "quote": quote} for path, quote in each]}
        for n, each in enumerate(cited)
    ]

    async def scripted_model(*_, **__):
        return f"```json\n{msgspec.json.encode({'claims': claims}).decode()}\n```"

    monkeypatch.setattr(llm, "ask", scripted_model)
    await fleet.start("research", research=web.settings, model={"name": "ollama:scripted"})
    done = await research(fleet, findings={"claims": claims} if author == "agent" else None)
    assert [len(claim.sources) for claim in done.findings.claims] == [1, 0, 0, 0]
    assert len(done.refused) == 3
    assert done.specification.markdown.count("**Assumption**") == 3
    assert "- \\# Claim 0" in done.specification.markdown


async def test_research_that_is_cut_off_is_finished_by_the_next_worker(fleet, web):
    release = threading.Event()
    web.pages["/slow"] = lambda request: release.wait(30) and request.reply(404)
    host = await fleet.start("research", research=web.settings)
    inquiry = Inquiry(id="r1", task=TASK)
    await fleet.ask(START_RESEARCH.at(paths.workspace_id(fleet.workspace)), inquiry)
    await eventually(lambda: web.visits)
    await fleet.kill(host)
    release.set()
    await fleet.start("research", research=web.settings)
    assert (await research(fleet)).status == "done"
    assert len(await fleet.events("research.finished")) == 1


def test_which_addresses_are_private():
    private = "127.0.0.1 10.1.2.3 192.168.0.9 169.254.7.7 100.64.0.1 0.0.0.0 224.0.0.1 ::1 fe80::1 fd00::1"
    disguised = "::ffff:10.1.2.3 64:ff9b::a01:203 2002:a01:203::"
    for address in f"{private} {disguised}".split():
        assert not is_allowed(address, ResearchSettings()), address
        assert is_allowed(address, ResearchSettings(allow_private=True))
    assert is_allowed("93.184.216.34", ResearchSettings())


async def test_private_addresses_are_refused_after_redirects_too(web):
    names = {"open.test": ["127.0.0.1"], "inner.test": ["127.0.0.2"], "both.test": ["127.0.0.1", "127.0.0.2"]}

    async def resolve(host):
        return names[host]

    with Web({"/secret": "Internal"}, "127.0.0.2") as inner:
        hidden = f"http://inner.test:{inner.server_port}/secret"
        web.pages["/hop"] = lambda request: request.reply(302, Location=hidden)
        site = f"open.test:{web.server_port}"
        assert "private" in await Fetcher(ResearchSettings(), resolve).fetch(f"http://{site}/guide")
        assert not web.visits
        fetcher = Fetcher(ResearchSettings(**web.settings), resolve)
        assert (await fetcher.fetch(f"http://{site}/guide")).title == "Page /guide"
        assert web.visits == [(site, "/guide")]
        for url in (hidden, f"http://{site}/hop", f"http://both.test:{web.server_port}/guide"):
            assert "private" in await fetcher.fetch(url)
        assert "only http" in await fetcher.fetch("file:///notes.txt")
        assert not inner.visits


async def test_fetching_is_bounded(web):
    release = threading.Event()
    web.pages |= {
        "/large": lambda request: request.reply(200, b"a" * 3_000_000),
        "/packed": lambda request: request.reply(200, gzip.compress(b"a" * 10**6), Content_Encoding="gzip"),
        "/loop": lambda request: request.reply(302, Location="/loop"),
        "/stuck": lambda _: release.wait(30),
    }
    fetcher = Fetcher(ResearchSettings(**web.settings, page_bytes=5000))
    for path in ("/large", "/packed"):
        assert (await fetcher.fetch(web.url + path)).text == "a" * 5000
    assert "redirects too often" in await fetcher.fetch(f"{web.url}/loop")
    hasty = Fetcher(ResearchSettings(**web.settings, page_seconds=0.1))
    assert "did not arrive" in await hasty.fetch(f"{web.url}/stuck")
    release.set()


async def test_https_is_checked_against_the_name_that_was_asked_for(tmp_path, monkeypatch):
    async def resolve(_host):
        return ["127.0.0.1"]

    files = certificate(tmp_path)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(*files)
    web = Web({"/guide": "Sealed"})
    web.socket = tls.wrap_socket(web.socket, server_side=True)
    settings, place = ResearchSettings(**web.settings), f"{web.server_port}/guide"
    with web:
        assert "CERTIFICATE" in await Fetcher(settings, resolve).fetch(f"https://127.0.0.1:{place}")
        monkeypatch.setenv("SSL_CERT_FILE", str(files[0]))
        trusting = Fetcher(settings, resolve)
        assert (await trusting.fetch(f"https://127.0.0.1:{place}")).text == "Sealed"
        assert "CERTIFICATE" in await trusting.fetch(f"https://other.test:{place}")


async def test_a_build_is_researched_only_if_it_names_something_new(fleet, web, tmp_path):
    project = Project(fleet.workspace, {"bills.py": "import Ledgerly"})
    coder = Coder(tmp_path / "coder", "echo x > parse.py")
    settings = {"research": web.settings, "coder": coder.settings, "gates": {"test": "true"}}
    await fleet.start("research", "builder", **settings)

    async def build(task, **request):
        job = await fleet.ask(BUILD.at(project.id), Build(task=task, criteria=["It adds up"], **request))

        async def at_rest():
            found = await fleet.record(JOBS, job.id)
            return (found.ended or found.status == "awaiting_approval") and found

        return await eventually(at_rest, 60)

    familiar = await build(f"{TASK} with the Ledgerly API")
    assert "No research was needed" in familiar.specification and not web.searches
    new = await build(f"{TASK} with the Billfold API", approved=True)
    assert new.status == "complete" and f"{web.url}/docs/manual" in coder.prompt(1)
    assert "- [ ] It adds up" in project.git("show", f"{new.notes}:SPECIFICATION.md")


async def test_a_specification_quotes_no_file_that_git_ignores(fleet):
    Project(fleet.workspace, {".gitignore": "local.py\nexports/\n", "billing.py": "def parse_invoice(): ..."})
    for path in ("local.py", "exports/march.md"):
        put(fleet.workspace, path, "# invoice parsing failed for a-customer")
    await fleet.start("research")
    text = (await research(fleet)).specification.markdown
    assert "billing.py" in text and "a-customer" not in text
