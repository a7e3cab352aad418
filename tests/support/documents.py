"""Pages and PDFs made to order."""

import io
import random

from pypdf import PdfWriter
from pypdf.generic import ContentStream, DictionaryObject, NameObject

from toolweir.fetch.extract.formats import extract

URL = "https://example.org/notes/page.html"
_WORDS = (  # noqa: SIM905
    "the river weir holds water for a mill and its keeper measures level each morning while "
    "boats wait in that narrow lock with timber grain or salt to be carried down"
).split()


def read(source, content_type="text/html", charset=None):
    return extract(
        source.encode() if isinstance(source, str) else source, content_type, charset, URL
    )


def prose(seed, sentences=3):
    chance = random.Random(seed)
    made = (" ".join(chance.choices(_WORDS, k=chance.randint(9, 16))) for _ in range(sentences))
    return " ".join(sentence.capitalize() + "." for sentence in made)


def themed(content, head=""):
    """`content` amid all that a publishing system puts around it; each such part says CHROME."""

    def links(name, count):
        item = '<li class="{0}-item item-{1}"><a href="/{0}/{1}">CHROME {0} {1}</a></li>'
        return f'<ul class="{name}-list">{"".join(item.format(name, n) for n in range(count))}</ul>'

    return f"""<!doctype html><html lang="en"><head>{head}</head><body><div id="page">
    <div class="cookie-banner"><p>CHROME We use cookies. See our privacy policy.</p></div>
    <header class="site-header"><nav class="navbar">{links("menu", 8)}</nav></header>
    <div class="container"><div class="row"><main class="column"><article class="post">
    <div class="entry-content">{content}</div></article>
    <div class="share-buttons">{links("share", 3)}</div></main>
    <aside class="sidebar"><div class="widget"><h3>CHROME Popular</h3>{links("popular", 5)}</div>
    <form class="newsletter"><p>CHROME Subscribe to our newsletter.</p></form></aside></div></div>
    <footer class="site-footer">{links("footer", 6)}<p>CHROME © All rights reserved.</p></footer>
    </div></body></html>"""


def pdf(*pages, title="", password=None):
    """Each page is a list of lines; one with none stands for a scan."""

    def dictionary(**entries):
        return DictionaryObject({NameObject(f"/{name}"): value for name, value in entries.items()})

    font = dictionary(Subtype=NameObject("/Type1"), BaseFont=NameObject("/Helvetica"))
    writer, out = PdfWriter(), io.BytesIO()
    for lines in pages:
        page, stream = writer.add_blank_page(600, 800), ContentStream(None, None)
        shown = "".join(f"({line}) Tj 0 -14 Td " for line in lines)
        stream.set_data(f"BT /F1 12 Tf 50 750 Td {shown}ET".encode())
        page[NameObject("/Resources")] = dictionary(Font=dictionary(F1=font))
        page.replace_contents(stream)
    writer.add_metadata({"/Title": title})
    if password:
        writer.encrypt(password)
    writer.write(out)
    return out.getvalue()
