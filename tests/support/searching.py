"""A small web to search: pages, and a SearXNG that says whatever it is told to."""

from html import escape

from starlette.responses import JSONResponse, RedirectResponse, Response

QUERY = "heron nesting colony"
SEARCH = "/v1/tools/search"


def sentence(name):
    return f"The heron colony at {name} begins nesting when the reeds are knee high."


def article(title, *paragraphs, published=None, lang="en", head=""):
    if published:
        head += f'<meta property="article:published_time" content="{published}T08:00:00Z">'
    body = "".join(f"<p>{escape(paragraph)}</p>" for paragraph in paragraphs)
    return (
        f'<!doctype html><html lang="{lang}"><head><title>{escape(title)}</title>{head}</head>'
        f"<body><article>{body}</article></body></html>"
    )


def heron_article(name, **options):
    opening = "Wardens walk the dyke each morning, whatever the season, and write down the water."
    return article(f"Herons of {name}", opening, sentence(name), **options)


async def stall(request):
    """Says nothing until the client hangs up."""
    await request.receive()
    return Response()


class Web:
    """`rows` is what the SearXNG at `site` answers to any query."""

    def __init__(self, site):
        self.site = site
        self.rows = []
        self.settings = {"sources": ["searxng"], "searxng": {"base_url": site.url}}
        site.pages["/search"] = self._answer

    def claim(self, path, snippet="", title="A title that no page has", **fields):
        url = self.site.url + path if path.startswith("/") else path
        self.rows.append({"url": url, "title": title, "content": snippet, **fields})
        return url

    def honest(self, name, folder="", **options):
        path = f"{folder}/{name}"
        self.site.page(path, heron_article(name, **options))
        return self.claim(path, sentence(name), f"Herons of {name}")

    def redirect(self, path, target):
        self.site.pages[path] = RedirectResponse(target)
        return self.claim(path)

    async def _answer(self, request):
        return JSONResponse({"results": self.rows})


def search(gateway, query=QUERY, key=None, **fields):
    reply = gateway.post(SEARCH, {"query": query, **fields}, key=key)
    assert reply.status_code == 200, reply.text
    return reply.json()


def urls(reply):
    return [result["url"] for result in reply["results"]]
