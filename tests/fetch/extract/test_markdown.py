import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.documents import read
from toolweir.fetch.extract.result import Unreadable


@pytest.mark.parametrize(
    ("html", "markdown"),
    [
        ("<h1>A</h1><h3><span>B</span> c</h3><p>d\n  e", "# A\n\n### B c\n\nd e"),
        ("<ul><li>a<ul><li>b<li>c</ul><li>d</ul>", "- a\n  - b\n  - c\n- d"),
        ("<ol start=9><li>a<li><p>b<p>c</ol>", "9. a\n10. b\n\n    c"),
        ("<blockquote>a<br>b</blockquote>", "> a\n> b"),
        ("<div>a<br><br>b</div>", "a\n\nb"),
        ("<p>a <b>bold </b>and <em>so</em> <del>no</del>", "a **bold** and *so* ~~no~~"),
        ("<p><b>W</b>ord", "Word"),
        ("<p>Use <code>a`b</code> or <code>&lt;p></code>", "Use `` a`b `` or `<p>`"),
        ("<p>See <a href='../a b(1)'>[it]</a>", r"See [\[it\]](https://example.org/a%20b%281%29)"),
        (
            "<base href='/d/'><p>See <a href=x><b>it</b></a>",
            "See [**it**](https://example.org/d/x)",
        ),
        ("<p><a href='javascript:go()'>a</a> <a href='#b'>b</a> <a href='//['>c</a>", "a b c"),
        ("<p># not a heading &lt;script> [a](b)", r"\# not a heading \<script> [a\](b)"),
        (
            "<pre><code class='x language-python'>def f():\n\n    <b>return</b> 1\n</code></pre>",
            "```python\ndef f():\n\n    return 1\n```",
        ),
        (
            "<div class='highlight-rust'><div><pre>a<br>  b</pre></div></div>",
            "```rust\na\n  b\n```",
        ),
        ("<pre>```\na\n```</pre>", "````\n```\na\n```\n````"),
        ("<ol><li>Run:<pre>a\n b</pre></ol>", "1. Run:\n\n   ```\n   a\n    b\n   ```"),
        (
            "<table><tr><th>A<th>B<tr><td>1|2<td><p>x<p>y<tr><td colspan=2>z</table>",
            "| A | B |\n| --- | --- |\n| 1\\|2 | x y |\n| z |  |",
        ),
        (
            "<table><tr><th>A<th>B<th>C<tr><td rowspan=2>a<td>b<td>c<tr><td rowspan=9>d<td>e"
            "<tr><td>f<td>g</table>",
            "| A | B | C |\n| --- | --- | --- |\n| a | b | c |\n|  | d | e |\n| f |  | g |",
        ),
        ("<p>$59<sup>99</sup>, 3×10<sup>-8</sup> m<sup>2</sup>", "$59⁹⁹, 3×10⁻⁸ m²"),
        ("<p>4500<sup><a href=#n>2</a></sup> 101<sub>2</sub> H<sub>2</sub>O", "4500² 101₂ H2O"),
        ("<p>2<sup>n</sup> 2<sup>n+1</sup> 4<sup>th</sup> 5<sup>[1]</sup>", "2^n 2^(n+1) 4th 5[1]"),
        (
            "<p><math><mfrac><mn>1</mn><mrow><mi>a</mi><mo>+</mo><msup><mi>b</mi><mn>2</mn></msup>"
            "</mrow></mfrac><mo>=</mo><msqrt><mn>2</mn></msqrt></math>",
            "1/(a+b^2)=√(2)",
        ),
        ("<table><tr><td><h2>Laid</h2><p>out<td>so</table>", "## Laid\n\nout\n\nso"),
    ],
)
def test_markdown(html, markdown):
    assert read(html).markdown == markdown


def test_text_has_the_words_and_no_markup():
    html = "<h1>T</h1><ol><li>un<b>believ</b>able <a href=/a>link</a><li>x</ol>"
    page = read(html + "<table><tr><td>a<td>b</table>")
    assert page.text == "T\n\nunbelievable link\nx\n\na\tb"


def test_links_are_absolute_distinct_and_visible():
    html = "<a href=a#x>1</a><a href=a>2</a><a hidden href=b>3</a><a href=mailto:a@b.c>4</a>"
    assert read(html).links == ("https://example.org/notes/a",)


TAGS = ["p", "div", "b", "i", "a href=/x", "code", "pre", "ul", "li", "table", "tr", "td", "th"]
TAGS += ["h2", "blockquote", "br", "x-y", "span class=c", "caption"]
SOUP = [f"<{tag}>" for tag in TAGS] + [f"</{tag.split()[0]}>" for tag in TAGS] + ["WORD"] * 12


@settings(derandomize=True, max_examples=400, deadline=None)
@given(st.lists(st.sampled_from(SOUP), max_size=40))
def test_any_tag_soup_keeps_every_word_in_both_formats(parts):
    words = [f"w{index}" for index, part in enumerate(parts) if part == "WORD"]
    page = read("".join(f" w{i} " if part == "WORD" else part for i, part in enumerate(parts)))
    assert sorted(page.text.split()) == sorted(words)
    assert re.findall(r"w\d+", page.markdown) == page.text.split()


@settings(derandomize=True, max_examples=100, deadline=None)
@given(
    st.binary(max_size=200), st.sampled_from(["html", "plain", "markdown", "xml", "csv", "json"])
)
def test_any_bytes_give_encodable_text_or_a_reason(body, kind):
    try:
        page = read(body, f"text/{kind}")
    except Unreadable as error:
        assert error.reason == "script_only"
    else:
        assert b"\x00" not in (page.markdown + page.text).encode()
