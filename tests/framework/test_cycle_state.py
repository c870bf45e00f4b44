import pytest

from hostler import CycleState, StateKey, StateNotFound

KEY = StateKey("choice")


def test_a_value_can_be_written_read_and_deleted():
    state = CycleState()
    state.write(KEY, 1)
    assert (state.read(KEY), KEY in state, StateKey("choice") in state) == (1, True, False)
    state.delete(KEY)
    state.delete(KEY)
    with pytest.raises(StateNotFound, match="choice"):
        state.read(KEY)


def test_a_clone_asks_each_value_to_clone_itself():
    class Sheep:
        def clone(self):
            return "Dolly"

    state, plain = CycleState(), StateKey("plain")
    state.write(KEY, Sheep())
    state.write(plain, [1])
    twin = state.clone()
    twin.read(plain).append(2)
    assert (twin.read(KEY), state.read(plain)) == ("Dolly", [1])


@pytest.mark.parametrize("timed", [False, True])
def test_a_clone_carries_the_timing_switch_and_both_skips(timed):
    state = CycleState(record_timings=timed)
    state.skip_filters.add("F")
    state.skip_scores.add("S")
    twin = state.clone()
    state.skip_filters.clear()
    state.skip_scores.clear()
    assert (twin.record_timings, twin.skip_filters, twin.skip_scores) == (timed, {"F"}, {"S"})
