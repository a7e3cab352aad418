"""Choosing the reader for a content type."""

import turbohtml

from toolweir.fetch.extract.result import Extracted


def extract(body: bytes, content_type: str, charset: str | None, url: str) -> Extracted:
    """Blocking and pure. Raises Unreadable."""
    if "html" not in content_type:
        text = body.decode(charset or "utf-8", "replace").strip()
        return Extracted(text, text)
    document = turbohtml.parse(body, encoding=charset)
    document.resolve_links(url)
    title = document.select_one("title")
    refresh = document.meta_refresh(url)
    dated = document.select_one("meta[property='article:published_time']")
    content = document.remove("script, style, nav, footer, [hidden]")
    return Extracted(
        content.to_markdown().strip(),
        content.to_text().strip(),
        title=title.text.strip() if title else None,
        published_at=(dated.attr("content") or "")[:10] or None if dated else None,
        links=tuple(link.attr("href") or "" for link in content.select("a[href^=http]")),
        refresh_url=refresh[1] if refresh else None,
    )
