"""What both stores promise; `store` is each in turn."""

import asyncio
import random

import pytest

from toolweir.store.base import (
    ABSENT,
    LAST,
    MAX_WRITES,
    PAGE_SIZE,
    PRESENT,
    Check,
    Compare,
    ConditionFailed,
    Delete,
    Item,
    ItemKey,
    Put,
    Update,
    scan,
)

KEY, OTHER = ItemKey("things", "one"), ItemKey("things", "two")


async def succeeds(write):
    try:
        await write
    except ConditionFailed:
        return False
    return True


async def sorts(store, *ends, **options):
    return [item.key.sort for item in await store.range("things", *ends, **options)]


async def test_an_item_comes_back_as_it_was_put(store, clock):
    attributes = {"n": -(2**62), "text": "șțăî 🙂", "empty": "", "yes": True, "none": None}
    attributes |= {"pk": "mine", "ttl": 1, "body": "mine", "a.b #c": 0, "ratio": 0.25}
    await store.write(Put(KEY, attributes, b"\x00\xff", clock() + 0.123))
    item = await store.get(KEY)
    assert item == Item(KEY, attributes, b"\x00\xff", clock() + 0.123)
    assert item["yes"] is True


@pytest.mark.parametrize("size", [0, 1, 800, 290_000, 450_000, 5_000_000])
async def test_a_body_of_any_size_comes_back(store, size):
    body = random.Random(size).randbytes(size)
    await store.write(Put(KEY, body=body))
    await store.update(Update(KEY, add={"reads": 1}))
    assert (await store.get(KEY)).body == body
    assert (await store.range("things"))[0].body == body


async def test_a_transaction_may_carry_many_large_bodies(store):
    body = random.Random(1).randbytes(250_000)
    await store.write(*(Put(ItemKey("things", f"{n:02}"), body=body) for n in range(20)))
    assert [item.body for item in await store.range("things")] == [body] * 20


async def test_a_put_replaces_the_whole_item(store, clock):
    await store.write(Put(KEY, {"old": 1}, b"old", clock() + 5))
    await store.write(Put(KEY, {"new": 1}))
    assert await store.get(KEY) == Item(KEY, {"new": 1})


async def test_unknown_keys_are_absent_however_odd(store):
    for key in (KEY, ItemKey("things", ""), ItemKey(""), ItemKey("x" * 5000, "y" * 5000)):
        assert await store.get(key) is None
        assert await store.range(key.partition) == []


async def test_an_update_makes_the_item_and_later_keeps_its_body_and_expiry(store, clock):
    assert await store.update(Update(OTHER)) == Item(OTHER, {})
    await store.write(Put(KEY, {"n": 1, "kept": "a"}, b"body", clock() + 5))
    updated = await store.update(Update(KEY, {"state": "on", "m": 10}, {"n": -3, "m": 1, "k": 2}))
    attributes = {"n": -2, "m": 11, "k": 2, "kept": "a", "state": "on"}
    assert updated == Item(KEY, attributes, None, clock() + 5)
    await store.write(Update(KEY, expires_at=clock() + 9))
    assert await store.get(KEY) == Item(KEY, attributes, b"body", clock() + 9)


@pytest.mark.parametrize("stored", [None, {}, {"n": 5, "s": "m", "b": True}])
async def test_a_missing_attribute_compares_as_a_blank(store, stored):
    if stored is not None:
        await store.write(Put(KEY, stored))
    cases = [  # name, operator, value, holds when missing, holds when stored
        ("n", "==", 0, True, False),
        ("n", "==", 5, False, True),
        ("n", "!=", 0, False, True),
        ("n", "!=", 5, True, False),
        ("n", "<=", 4, True, False),
        ("n", "<=", -1, False, False),
        ("n", ">=", 5, False, True),
        ("n", ">=", 0, True, True),
        ("s", "==", "", True, False),
        ("s", "!=", "", False, True),
        ("s", ">=", "a", False, True),
        ("b", "==", False, True, False),
        ("b", "!=", False, False, True),
    ]
    for *comparison, when_missing, when_stored in cases:
        held = await succeeds(store.write(Check(KEY, [Compare(*comparison)])))
        assert held == (when_stored if stored else when_missing), comparison


@pytest.mark.parametrize("kind", [Put, Update, Delete, Check])
async def test_a_refusal_shows_the_item_without_its_body(store, kind):
    await store.write(Put(KEY, {"n": 1}, b"body"))
    with pytest.raises(ConditionFailed) as refusal:
        await store.write(kind(KEY, when=[PRESENT, Compare("n", ">=", 2)]))
    assert refusal.value.failed == {KEY: Item(KEY, {"n": 1})}
    assert await store.get(KEY) == Item(KEY, {"n": 1}, b"body")


async def test_a_transaction_is_all_or_nothing_and_names_every_refusal(store):
    third, fourth = ItemKey("elsewhere"), ItemKey("nowhere")
    await store.write(Put(KEY, {"n": 1}), Put(OTHER))
    with pytest.raises(ConditionFailed) as refusal:
        await store.write(
            Update(KEY, add={"n": 1}),
            Put(OTHER, when=[ABSENT]),
            Put(third),
            Check(fourth, [PRESENT]),
        )
    assert refusal.value.failed == {OTHER: Item(OTHER, {}), fourth: None}
    assert (await store.get(KEY))["n"] == 1
    assert await store.get(third) is None

    await store.write(Update(KEY, add={"n": 1}), Delete(OTHER), Put(third), Check(fourth, [ABSENT]))
    assert await store.range("things") == [Item(KEY, {"n": 2})]
    assert await store.get(third)


async def test_a_transaction_takes_a_limited_number_of_distinct_items(store):
    await store.write()
    with pytest.raises(ValueError, match="distinct"):
        await store.write(Put(KEY), Delete(KEY))
    with pytest.raises(ValueError, match="at most"):
        await store.write(*(Put(ItemKey("things", str(n))) for n in range(MAX_WRITES + 1)))


@pytest.mark.parametrize("company", [[], [Put(ItemKey("elsewhere"))]], ids=["alone", "transaction"])
async def test_an_expired_item_is_absent_to_reads_conditions_and_counters(store, clock, company):
    async def leave_expired():
        await store.write(Put(KEY, {"n": 7, "old": True}, b"old", clock() + 1))
        clock.seconds += 1

    await leave_expired()
    assert await store.get(KEY) is None
    assert await store.range("things") == []
    with pytest.raises(ConditionFailed) as refusal:
        await store.write(Update(KEY, when=[PRESENT]), *company)
    assert refusal.value.failed == {KEY: None}

    await leave_expired()
    assert await succeeds(store.write(Put(KEY, when=[ABSENT]), *company))
    await leave_expired()
    await store.write(Update(KEY, add={"n": 1}, when=[Compare("n", "<=", 0)]), *company)
    assert await store.get(KEY) == Item(KEY, {"n": 1})


async def test_a_capped_counter_admits_exactly_its_cap(store, clock):
    await store.write(Put(KEY, {"n": 25}, expires_at=clock()))
    take = Update(KEY, add={"n": 1}, when=[Compare("n", "<=", 24)])
    takers = [succeeds(store.write(take, *[Update(OTHER)] * (n % 2))) for n in range(40)]
    assert sum(await asyncio.gather(*takers)) == 25
    assert (await store.get(KEY))["n"] == 25


async def test_a_range_is_ordered_inclusive_and_limited(store):
    everything = ["", "B", "a", "a#1", "a#ș", "a#🙂", "b"]
    await store.write(*(Put(ItemKey("things", sort)) for sort in everything), Put(ItemKey("thing")))
    assert await sorts(store) == everything
    assert await sorts(store, "a", "a#1") == ["a", "a#1"]
    assert await sorts(store, "a#", "a#" + LAST) == ["a#1", "a#ș", "a#🙂"]
    assert await sorts(store, limit=2, newest_first=True) == ["b", "a#🙂"]
    assert await sorts(store, "b", "a") == []


async def test_expired_items_do_not_shorten_a_page(store, clock):
    puts = [
        Put(ItemKey("things", f"{n:02}"), expires_at=clock() + (1 if n < 20 else 9))
        for n in range(30)
    ]
    await store.write(*puts)
    clock.seconds += 1
    assert await sorts(store, limit=3) == ["20", "21", "22"]


async def test_a_scan_yields_each_item_once_across_pages(store):
    names = [f"{n:04}" for n in range(PAGE_SIZE + MAX_WRITES)]
    for start in range(0, len(names), MAX_WRITES):
        await store.write(*(Put(ItemKey("things", n)) for n in names[start : start + MAX_WRITES]))
    assert [item.key.sort async for item in scan(store, "things")] == names
    assert [item.key.sort async for item in scan(store, "things", newest_first=True)] == names[::-1]
