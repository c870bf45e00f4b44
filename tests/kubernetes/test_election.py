import copy
import random

import pytest
import trio

from hostler.cluster.errors import Conflict, NotFound, OutcomeUnknown, Unavailable
from hostler.cluster.kubernetes import Election
from hostler.errors import InputError


class Leases:
    """One Lease, with the API server's optimistic concurrency."""

    def __init__(self):
        self.lease, self.version = None, 0

    async def request(self, method, path, body):
        await trio.lowlevel.checkpoint()
        if method != "GET":
            if body["metadata"].get("resourceVersion") != (self.lease and self.version):
                raise Conflict
            self.version += 1
            self.lease = {
                "metadata": {**body["metadata"], "resourceVersion": self.version},
                "spec": body["spec"],
            }
        if self.lease is None:
            raise NotFound
        return copy.deepcopy(self.lease)


class Candidate(Election):
    def __init__(self, leases, identity):
        self.link = leases.request
        super().__init__(lambda *request: self.link(*request), "hostler", identity=identity)


@pytest.fixture
def leases():
    return Leases()


@pytest.fixture
async def leader(leases):
    leader = Candidate(leases, "leader")
    await leader.acquire()
    return leader


async def hang(*request):
    await trio.sleep_forever()


async def fail(*request):
    raise Unavailable


async def test_a_standby_waits_while_the_lease_is_renewed_and_starts_soon_after_a_release(
    autojump_clock, leases, leader
):
    standby = Candidate(leases, "standby")
    async with trio.open_nursery() as nursery:
        nursery.start_soon(leader.keep)
        nursery.start_soon(standby.acquire)
        await trio.sleep(100)
        assert (leader.holds(), standby.holds(), standby.leader) == (True, False, "leader")
        await leader.release()
        assert not leader.holds()
    assert standby.holds()
    assert trio.current_time() <= 103
    assert leases.lease["spec"]["leaseTransitions"] == 1


@pytest.mark.parametrize("link", [hang, fail])
async def test_a_leader_that_is_cut_off_stops_at_the_deadline_before_a_standby_starts(
    autojump_clock, leases, leader, link
):
    leader.link = link
    async with trio.open_nursery() as nursery:
        nursery.start_soon(Candidate(leases, "standby").acquire)
        await leader.keep()
        assert (trio.current_time(), leader.holds()) == (10, False)
    assert 15 <= trio.current_time() <= 18


async def test_holding_ends_on_time_even_if_the_loop_gets_no_turn(leader, autojump_clock):
    autojump_clock.jump(9.9)
    assert leader.holds()
    autojump_clock.jump(0.2)
    assert not leader.holds()


async def test_one_hung_renewal_does_not_cost_the_lease(autojump_clock, leases, leader, nursery):
    leader.link = hang
    nursery.start_soon(leader.keep)
    await trio.sleep(3)
    leader.link = leases.request
    await trio.sleep(60)
    assert leader.holds()


async def test_a_lease_given_to_another_is_given_up_at_once_and_not_released(autojump_clock, leases, leader):
    leases.lease["spec"]["holderIdentity"] = "other"
    await leader.keep()
    assert trio.current_time() == 2
    await leader.release()
    assert leases.lease["spec"]["holderIdentity"] == "other"


async def test_release_works_while_cancelled(autojump_clock, leases, leader):
    with trio.CancelScope() as scope:
        scope.cancel()
        await leader.release()
    assert leases.lease["spec"]["holderIdentity"] == ""


async def test_deleting_the_lease_does_not_make_two_leaders(autojump_clock, leases, leader, nursery):
    standby = Candidate(leases, "standby")
    nursery.start_soon(standby.acquire)
    await trio.sleep(1)
    leases.lease = None
    await trio.sleep(5)
    nursery.start_soon(leader.keep)
    await trio.sleep(60)
    assert (leader.holds(), standby.holds()) == (True, False)


@pytest.mark.parametrize("seed", range(2))
async def test_never_two_leaders_on_a_bad_network(autojump_clock, leases, nursery, seed):
    chance, terms = random.Random(seed), []

    async def bad_link(*request):
        await trio.sleep(chance.expovariate(2))
        if chance.random() < 0.1:
            raise Unavailable
        answer = await leases.request(*request)
        await trio.sleep(chance.expovariate(2))
        if chance.random() < 0.1:
            raise OutcomeUnknown
        return answer

    async def campaign(candidate):
        candidate.link = bad_link
        while True:
            await candidate.acquire()
            terms.append(candidate.identity)
            await candidate.keep()
            await trio.sleep(chance.uniform(0, 30))

    candidates = [Candidate(leases, name) for name in "abc"]
    for candidate in candidates:
        nursery.start_soon(campaign, candidate)
    for _ in range(1500):
        await trio.sleep(1)
        assert sum(candidate.holds() for candidate in candidates) <= 1
    assert len(set(terms)) > 1


async def test_a_deadline_beyond_the_duration_is_refused(autojump_clock, leases):
    with pytest.raises(InputError, match="renew deadline < lease duration"):
        Election(leases.request, "hostler", duration_s=10, renew_deadline_s=10)
