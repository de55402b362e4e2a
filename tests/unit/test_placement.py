"""Which node gets which order, with plain values."""

from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reknit.model.nodes import NodeState
from reknit.model.orders import NewOrder
from reknit_services.dispatcher.rules import orders
from reknit_services.dispatcher.rules.liveness import Liveness
from reknit_services.dispatcher.rules.placement import Placement


class Simulated:
    """Placement with the real rules for orders, and a clock."""

    def __init__(self, *names, capacity=1, roles=("coding",)):
        self.now, self.orders, self.quarantined, self.asked = 1000.0, {}, set(), 0
        self.placement = Placement(self.can_use)
        for name in names:
            self.add(name, capacity, roles)

    def can_use(self, node, skills):
        self.asked += 1
        return not any((node.nodeId, skill) in self.quarantined for skill in skills)

    def add(self, name, capacity=1, roles=("coding",)):
        node = NodeState(nodeId=name, agent=name, pod="p", roles=list(roles), capacity=capacity)
        self.placement.see_node(name, node, self.now)

    def submit(self, role="coding", avoid=(), **terms):
        self.now += 0.001
        id = f"o{len(self.orders)}"
        self.orders[id] = orders.submit(
            id, NewOrder(role=role, payload="x", **terms), "x", 60, self.now
        ).state
        self.orders[id].turn.avoid = list(avoid)
        self.placement.see_order(id, self.orders[id], self.now)
        return id

    def place(self):
        placed = {}
        for waiting, node, rival in self.placement.reservations(self.now):
            order = orders.assign(self.orders[waiting.orderId], node, self.now, rival).state
            self.placement.see_order(order.orderId, order, self.now)
            placed[order.orderId] = node.nodeId
        return placed

    def end(self, id, ok=True, seconds=1):
        self.now += seconds
        order = self.orders[id]
        orders.complete(order, self.now) if ok else orders.fail(order, "crash", "no", self.now)
        self.placement.see_order(id, order, self.now)

    def run(self, count, works=lambda node: True, seconds=lambda node: 1):
        """Run orders one after another, and return how many each node got."""
        given = Counter()
        for _ in range(count):
            id = self.submit()
            given[node := self.place()[id]] += 1
            self.end(id, works(node), seconds(node))
        return given

    def ejected(self):
        return {name for name, it in self.placement.pool.members.items() if it.health.is_ejected}


def test_named_orders_go_first_and_then_the_oldest_of_any_role():
    fleet = Simulated()
    first, second, named = fleet.submit("review"), fleet.submit(), fleet.submit(node="a")
    assert fleet.place() == {}
    fleet.add("a", roles=("coding", "review"))
    for id in (named, first, second):
        assert fleet.place() == {id: "a"}
        fleet.end(id)


def test_orders_that_wait_on_a_quarantine_block_nobody_and_cost_nothing():
    fleet = Simulated("a", "b")
    fleet.quarantined = {("a", "pdf"), ("b", "pdf")}
    waiting = [fleet.submit(skills=["pdf"]) for _ in range(500)]
    assert fleet.run(10).total() == 10
    assert fleet.asked < 50
    fleet.quarantined.remove(("b", "pdf"))
    fleet.placement.look_again(at_skills=True)
    assert fleet.place() == {waiting[0]: "b"}


def test_a_sick_node_is_seldom_first_choice_and_comes_back_once_it_is_well():
    fleet = Simulated("sick", "b", "c")
    assert fleet.run(200, works=lambda node: node != "sick")["sick"] < 10
    assert fleet.ejected() == {"sick"}
    fleet.run(45)
    assert (fleet.ejected(), fleet.run(30)["sick"]) == (set(), 10)


def test_an_ejected_node_gets_no_order_that_its_busy_peer_will_have_room_for():
    fleet = Simulated("sick", "b")
    fleet.run(40, works=lambda node: node != "sick")
    ids = [fleet.submit(retry=False) for _ in range(2)]
    assert fleet.place() == {ids[0]: "b"}
    fleet.placement.see_node("b", None, fleet.now)
    fleet.placement.look_again()
    assert fleet.place() == {ids[1]: "sick"}


def test_an_outage_that_all_share_ejects_nobody():
    fleet = Simulated("a", "b", "c")
    fleet.run(6)
    assert min(fleet.run(60, works=lambda node: False).values()) >= 15
    assert fleet.ejected() == set()


def test_a_slow_node_gets_fewer_orders_but_some():
    given = Simulated("slow", "quick").run(100, seconds=lambda node: 10 if node == "slow" else 1)
    assert 1 < given["slow"] < 10


def test_nodes_to_avoid_are_used_only_if_there_is_no_other():
    fleet = Simulated("a")
    id = fleet.submit(avoid=["a"])
    assert fleet.place() == {id: "a"}
    fleet.end(id)
    fleet.add("b")
    ids = [fleet.submit(avoid=["a"]) for _ in range(2)]
    assert fleet.place() == {ids[0]: "b"}


@given(st.lists(st.sampled_from(["submit", "race", "succeed", "fail", "cancel"]), max_size=60))
def test_no_node_is_overfilled_and_no_room_is_lost(steps):
    fleet = Simulated("a", "b", capacity=2)
    for step in steps:
        running = [it for it in fleet.orders.values() if it.runners]
        if step in ("submit", "race"):
            fleet.submit(race=step == "race")
        elif running and step == "cancel":
            fleet.placement.see_order(
                running[0].orderId, orders.cancel(running[0], fleet.now).state, fleet.now
            )
        elif running:
            fleet.end(running[0].orderId, step == "succeed")
        fleet.place()
        held = Counter(attempt.nodeId for it in fleet.orders.values() for attempt, _ in it.runners)
        assert +Counter({name: len(it.holding) for name, it in fleet.placement.pool.members.items()}) == held
        assert max(held.values(), default=0) <= 2
        if any(it.phase == "queued" for it in fleet.orders.values()):
            assert all(held[name] == 2 for name in {"a", "b"} - fleet.ejected())


def test_our_own_pause_is_not_a_nodes_silence():
    liveness = Liveness()
    liveness.hear("a", 0)
    liveness.tick(elapsed=600, period=0.5)
    assert liveness.silent(["a", "unheard"], 15) == []
    for _ in range(30):
        liveness.tick(elapsed=0.5, period=0.5)
    assert liveness.silent(["a", "unheard"], 15) == ["a"]


def test_a_retry_goes_back_to_a_failed_node_when_no_other_could_ever_take_it():
    fleet = Simulated("failed", "quarantined")
    fleet.add("draining", capacity=0)
    fleet.quarantined = {("quarantined", "pdf")}
    id = fleet.submit(avoid=["failed"], skills=["pdf"])
    assert fleet.place() == {id: "failed"}


def test_a_retry_that_needs_a_skill_stops_waiting_for_a_node_that_has_gone():
    fleet = Simulated("failed", "b")
    busy, id = fleet.submit(node="b"), fleet.submit(avoid=["failed"], skills=["pdf"])
    assert fleet.place() == {busy: "b"}
    fleet.placement.see_node("b", None, fleet.now)
    assert fleet.place() == {id: "failed"}


@pytest.mark.parametrize("terms", [{"skills": ["pdf"]}, {"avoid": ["b"]}])
def test_an_ejected_node_takes_what_no_healthy_peer_could_ever_take(terms):
    fleet = Simulated("sick", "b")
    fleet.run(40, works=lambda node: node != "sick")
    fleet.quarantined = {("b", "pdf")}
    id = fleet.submit(retry=False, **terms)
    assert (fleet.ejected(), fleet.place()) == ({"sick"}, {id: "sick"})


def test_an_ejected_node_is_a_last_resort_for_orders_that_need_a_skill_too():
    fleet = Simulated("sick", "b")
    fleet.run(40, works=lambda node: node != "sick")
    ids = [fleet.submit(retry=False, skills=["pdf"]) for _ in range(2)]
    assert fleet.place() == {ids[0]: "b"}
    fleet.now += 301
    fleet.placement.look_again()
    assert fleet.place() == {ids[1]: "sick"}
