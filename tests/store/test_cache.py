from toolweir.store.cache import Cache, digest


async def test_a_value_lasts_as_long_as_it_was_put_for(store, clock):
    cache, name = Cache(store, "pages"), "https://example.org/" + "ș" * 5000
    await cache.put(name, b"value", 60)
    clock.seconds += 59
    assert await cache.get(name) == b"value"
    assert await Cache(store, "results").get(name) is None
    clock.seconds += 1
    assert await cache.get(name) is None


def test_a_digest_keeps_its_parts_apart_and_ignores_the_order_of_fields():
    assert digest("ab", "c") != digest("a", "bc")
    assert digest({"a": 1, "b": 2}) == digest({"b": 2, "a": 1})
