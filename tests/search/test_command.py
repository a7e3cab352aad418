from tests.support.gateways import Operator
from tests.support.searching import QUERY, Web, sentence, urls


def test_search_from_a_terminal(tmp_path, site):
    web = Web(site)
    url = web.honest("Crisan", "/birds", published="2024-03-09")
    web.honest("Sulina")
    search = web.settings | {"fast_seconds": 20}
    operator = Operator(tmp_path, search=search, fetch={"allow": [site.host]})

    shown = operator.run("search", *QUERY.split(), "-n", 1).stdout
    body = operator.json("search", QUERY, "--include-domains", f"a.example,{site.host}/birds")
    refused = operator.run("search", QUERY, "--published-after", "yesterday")

    assert shown.splitlines()[:4] == [
        "1. Herons of Crisan",
        f"   {url}",
        f"   {sentence('Crisan')}",
        "   searxng · 2024-03-09",
    ]
    assert urls(body) == [url]
    assert refused.returncode == 1 and "published_after" in refused.stderr
