"""The circuit check and the probe, over HTTP."""

import asyncio

from reknit.model.circuits import END_COOLDOWN, EarlyProbe
from support.calls import bug, ok, send
from support.console import agents_client


async def ask(web, method="POST", skill="a/b:c", **query):
    answer = await web.request(
        method, "/v1/circuit" if method == "GET" else "/v1/probe", params={"skill": skill, **query}
    )
    assert answer.is_success, answer.text
    return answer.content and answer.json()


async def test_one_caller_gets_the_probe_and_its_success_closes_the_circuit(fleet):
    async with agents_client(fleet) as web:
        assert (await ask(web)).items() >= {"allowed": True, "probe": False, "state": "closed"}.items()
        await send(fleet, *[bug()] * 5, skill="a/b:c")
        await fleet.settle()
        for refused in (await ask(web), await ask(web, "GET")):
            assert not refused["allowed"] and "KeyError" in refused["reason"] and refused["ticket_id"]

        await fleet.ask(END_COOLDOWN, EarlyProbe("a/b:c"))
        assert [(await ask(web, "GET"))["allowed"] for _ in range(2)] == [True, True]
        answers = await asyncio.gather(*(ask(web) for _ in range(8)))
        assert sorted((it["allowed"], it["probe"]) for it in answers) == [(False, False)] * 7 + [(True, True)]
        await ask(web, "DELETE")
        assert (await ask(web))["probe"]

        await web.post("/v1/calls", json=ok(skill="a/b:c", probe=True))
        await fleet.settle()
        assert (await ask(web, "GET"))["state"] == "closed"


async def test_only_the_environment_or_caller_that_failed_is_refused(fleet):
    async with agents_client(fleet, skills={"watched": {"mode": "observe"}}) as web:
        denied = bug(error_type="AuthenticationError", error_message="401 Invalid API key", caller="ann")
        await send(fleet, *[denied] * 5, skill="mail")
        await send(fleet, *[bug(env="staging")] * 5, skill="parse")
        await send(fleet, *[bug()] * 5, skill="watched")
        await fleet.settle()
        assert not (await ask(web, skill="mail", caller="ann"))["allowed"]
        assert not (await ask(web, skill="parse", env="staging"))["allowed"]
        for query in ({"skill": "mail", "caller": "bo"}, {"skill": "parse"}, {"skill": "watched"}):
            assert (await ask(web, **query))["allowed"]
        for query, cause in (
            ("", "skill"),
            ("skill=" + "x" * 200, "128"),
            ("skill=a&env=" + "x" * 99, "env"),
        ):
            answer = await web.get(f"/v1/circuit?{query}")
            assert answer.status_code == 400 and cause in answer.json()["error"]
