"""Pages made to exhaust whatever reads them."""

import gzip
import zlib

HTML = "text/html"
SENTENCE = "The river rose in the night, and by morning the lower town was under water. "
ARTICLE = f"<title>Flood</title><article>{f'<p>{SENTENCE * 4}</p>' * 30}</article>".encode()


def filled(start, unit, size):
    return (start + unit * ((size - len(start)) // len(unit))).encode()


def attributes(size):
    return ("<p " + "".join(f"a{number:06x}=1 " for number in range(size // 10)) + ">Hi").encode()


def reopened_formatting(size):
    """HTML's parser opens every unclosed <b> again in each new paragraph."""
    unclosed = "".join(f"<b id={number}>" for number in range(400))
    return filled(f"<p>{unclosed}", "<p>x", size)


# name: (content type, a body of about the given size)
GROWING = {
    "paragraphs": (HTML, lambda size: filled("<article>", f"<p>{SENTENCE}</p>", size)),
    "one paragraph": (HTML, lambda size: filled("<p>", SENTENCE, size)),
    "table": (HTML, lambda size: filled("<table>", "<tr>" + "<td>12.5</td>" * 8 + "</tr>", size)),
    "nested elements": (HTML, lambda size: filled("", "<div>", size) + SENTENCE.encode()),
    "nested lists": (HTML, lambda size: filled("", "<ul><li>item", size)),
    "nested tables": (HTML, lambda size: filled("", "<table><tr><td>x", size)),
    "spanning cells": (
        HTML,
        lambda size: filled("<table>", "<tr><td colspan=1000 rowspan=65534>x", size),
    ),
    "attributes": (HTML, attributes),
    "reopened formatting": (HTML, reopened_formatting),
    "links on a long base": (
        HTML,
        lambda size: filled(f"<base href='/{'b' * 20_000}/'><p>", "<a href=x>a link</a> ", size),
    ),
    "nested JSON": ("application/json", lambda size: b"[" * (size // 2) + b"]" * (size // 2)),
    "nested XML": ("application/xml", lambda size: filled("", "<a>", size)),
    "one-letter lines": ("text/plain", lambda size: filled("", "a\n\n", size)),
    "CSV": ("text/csv", lambda size: filled("", "1,2,3,4,5,6,7,8\n", size)),
}


def gzip_bomb(megabytes):
    packer = zlib.compressobj(9, wbits=31)
    return b"".join(packer.compress(b"a " * 2**19) for _ in range(megabytes)) + packer.flush()


def double_gzip_bomb(megabytes):
    return gzip.compress(gzip_bomb(megabytes))


def entity_bomb():
    entities = "".join(f'<!ENTITY e{level + 1} "{f"&e{level};" * 10}">' for level in range(10))
    return f'<?xml version="1.0"?><!DOCTYPE a [<!ENTITY e0 "ha">{entities}]><a>&e10;</a>'.encode()


def pdf(content, pages=1):
    """A PDF in which every page draws the same content stream."""
    packed = zlib.compress(content)
    kids = b" ".join(b"%d 0 R" % (5 + page) for page in range(pages))
    page = b"<</Type/Page/Parent 2 0 R/Contents 3 0 R/Resources<</Font<</F 4 0 R>>>>>>"
    objects = [
        b"<</Type/Catalog/Pages 2 0 R>>",
        b"<</Type/Pages/MediaBox[0 0 600 800]/Count %d/Kids[%s]>>" % (pages, kids),
        b"<</Filter/FlateDecode/Length %d>>stream\n%s\nendstream" % (len(packed), packed),
        b"<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>",
        *[page] * pages,
    ]
    file, table = bytearray(b"%PDF-1.4\n"), bytearray(b"0000000000 65535 f \n")
    for number, body in enumerate(objects, 1):
        table += b"%010d 00000 n \n" % len(file)
        file += b"%d 0 obj\n%s\nendobj\n" % (number, body)
    size = len(objects) + 1
    trailer = b"trailer<</Size %d/Root 1 0 R>>\nstartxref\n%d\n%%%%EOF\n" % (size, len(file))
    return bytes(file + b"xref\n0 %d\n" % size + table + trailer)


def text_pdf(text, pages=1):
    return pdf(b"BT /F 12 Tf 50 700 Td (%s) Tj ET" % text.encode(), pages)


def endless_pdf():
    """A few hundred kilobytes that ask for 2,000 pages of two million operators each."""
    return pdf(b"BT /F 12 Tf " + b"(a) Tj 1 0 Td " * 1_000_000 + b"ET", pages=2000)
