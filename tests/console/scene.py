"""A scripted chat in which three sub-agents each read a page about a made-up wetland."""

from starlette.responses import JSONResponse

from tests.support.searching import article
from tests.support.upstream import Say, calls, spawn

QUESTION = "Which of the three reserves is best for seeing nesting herons in April?"
FACTS = {
    "Alder Fen": "Alder Fen counted 140 heron nests last April, all in view of the north hide.",
    "Saltmere": "The Saltmere boardwalk is closed from March to June to protect the colony.",
    "Otter Reach": "Herons at Otter Reach nest late, and seldom settle before the middle of May.",
}
FINDINGS = {
    "Alder Fen": "140 nests last April, in view of a hide.",
    "Saltmere": "No access during the nesting season.",
    "Otter Reach": "Nesting starts in mid-May.",
}


def host_of(name):
    return f"{name.lower().replace(' ', '')}.example"


def stage(upstream, site, *, named=False, gate=None):
    """`named` gives each page a host of its own; `gate` holds back the children's answers."""
    urls = {}
    for number, (name, fact) in enumerate(FACTS.items()):
        url = site.page(f"/visit/{number}", article(f"Visiting {name}", fact))
        urls[name] = url.replace("127.0.0.1", host_of(name)) if named else url
    site.pages["/search"] = _search(urls)

    def child(asked):
        name = next(name for name in FACTS if name in asked.task)
        turns = [
            calls(("web_search", {"query": f"{name} herons"}), usage=(1900, 40)),
            calls(("browser_fetch", {"url": urls[name]}), usage=(3100, 40)),
            Say(FINDINGS[name], usage=(5200, 160), gate=gate),
        ]
        return turns[asked.turn]

    answer = (
        "**Go to Alder Fen.** It is the only one with nests that you can see in April.\n\n"
        f"- [Alder Fen]({urls['Alder Fen']}) counted 140 nests in view of the north hide.\n"
        f"- The [Saltmere boardwalk]({urls['Saltmere']}) is closed from March to June.\n"
        f"- Herons at [Otter Reach]({urls['Otter Reach']}) seldom settle before May."
    )
    tasks = [spawn(f"Herons at {name} in April") for name in FACTS]
    plan = calls(*tasks, text="I will check all three at once.", usage=(1400, 120))
    upstream.play(plan, Say(answer, usage=(2600, 210)), child=child)
    return urls


def searching(site):
    return {"sources": ["searxng"], "searxng": {"base_url": site.url}, "fast_seconds": 20}


def _search(urls):
    async def answer(request):
        names = [name for name in FACTS if name.lower() in request.query_params["q"].lower()]
        rows = [{"url": urls[name], "title": name, "content": FACTS[name]} for name in names]
        return JSONResponse({"results": rows})

    return answer
