import asyncio

import pytest

from toolweir.store.windows import Window, WindowFull, take

MINUTE, HOUR = Window("calls", 60, 3), Window("calls", 3600, 5)


@pytest.fixture(autouse=True)
def ten_seconds_into_an_hour(clock):
    clock.seconds = clock.seconds // 3600 * 3600 + 10


async def refusal(store, cost):
    with pytest.raises(WindowFull) as full:
        await take(store, [MINUTE, HOUR], cost)
    return full.value.window, full.value.retry_after


async def test_parallel_callers_get_exactly_the_limit(store):
    takers = (take(store, [MINUTE, HOUR]) for _ in range(12))
    assert (await asyncio.gather(*takers, return_exceptions=True)).count(None) == MINUTE.limit


async def test_a_refusal_uses_nothing_and_names_the_longest_wait(store, clock):
    await take(store, [MINUTE, HOUR], 3)
    assert await refusal(store, 1) == (MINUTE, 50)
    assert await refusal(store, 3) == (HOUR, 3590)
    clock.seconds += 50
    await take(store, [MINUTE, HOUR], 2)
    assert await refusal(store, 1) == (HOUR, 3540)


async def test_a_cost_above_the_limit_is_refused_by_an_empty_window(store):
    assert await refusal(store, 4) == (MINUTE, 50)
