"""Convert Markdown and Python code to HTML. Neither passes HTML from its input through."""

import re
from functools import lru_cache

from markdown_it import MarkdownIt
from markupsafe import Markup, escape
from pygments.lexers.python import PythonLexer
from pygments.token import Token, _TokenType

from .listings import Listing, shorten_line

MAX_HIGHLIGHTED_LENGTH = 10_000  # characters of one chunk; a longer one is shown without colour

_MARKDOWN = MarkdownIt("commonmark", {"html": False}).enable("table").disable("image")
_CODE_SPANS = MarkdownIt("zero").enable("backticks")
_LEXER = PythonLexer(stripnl=False, ensurenl=False)
_CLASS_BY_TOKEN = {
    Token.Comment: "c",
    Token.String: "s",
    Token.Number: "n",
    Token.Keyword: "k",
    Token.Operator.Word: "k",
    Token.Name.Function: "f",
    Token.Name.Class: "f",
}
# A chunk is one line, extended to the end of any string that starts on it. Chunks can be lexed
# independently, so the lines that students share, such as the provided code, are lexed only once.
_CHUNK_PATTERN = re.compile(
    r"""(?: [^\n\#"']+
          | \#[^\n]*
          | (\"{3}|'{3}) (?: [^"'\\]+ | \\.? | (?!\1)["'] )* (?: \1 | \Z )
          | (["']) (?: [^"'\\\n]+ | \\.? | (?!\2)["'] )* \2?
        )* \n?""",
    re.VERBOSE | re.DOTALL,
)


@lru_cache(maxsize=4096)
def render_inline_markdown(text: str) -> Markup:
    return Markup(_MARKDOWN.renderInline(text))


@lru_cache(maxsize=64)
def render_markdown(text: str) -> Markup:
    return Markup(_MARKDOWN.render(text))


@lru_cache(maxsize=4096)
def render_code_spans(text: str) -> Markup:
    """Convert only the code spans of `text`, so that a formula such as a*b*c stays as it is."""
    return Markup(_CODE_SPANS.renderInline(text))


def render_listing(listing: Listing) -> Markup:
    """Return an ordered list of the lines of `listing`, with its marked lines in <mark>."""
    lines = _highlight_lines(listing.source, listing.line_numbers.stop - 1)
    items = []
    for number in listing.line_numbers:
        line = lines[number - 1]
        items.append(
            f"<li><mark>{line}</mark>" if number in listing.marked_lines else f"<li>{line}"
        )
    return Markup(f'<ol class="code" start="{listing.line_numbers.start}">{"".join(items)}</ol>')


def _highlight_lines(source: str, line_count: int) -> list[str]:
    """Return the HTML of at least the first `line_count` lines of `source`."""
    lines: list[str] = []
    for match in _CHUNK_PATTERN.finditer(source):
        if len(lines) >= line_count:
            break
        lines += _highlight_chunk(match[0])
    return lines


@lru_cache(maxsize=50_000)
def _highlight_chunk(chunk: str) -> list[str]:
    """Return the HTML of each line of `chunk`, a match of _CHUNK_PATTERN."""
    code = "\n".join(map(shorten_line, chunk.removesuffix("\n").split("\n")))
    if len(code) > MAX_HIGHLIGHTED_LENGTH:
        return str(escape(code)).split("\n")
    runs: list[tuple[str, str]] = []  # a CSS class and its text
    for _, token, text in _LEXER.get_tokens_unprocessed(code):
        css_class = _get_css_class(token)
        if runs and runs[-1][0] == css_class:
            text = runs.pop()[1] + text
        runs.append((css_class, text))
    parts = []
    for css_class, text in runs:
        html = str(escape(text))
        if css_class:
            start_tag = f"<i class={css_class}>"
            html = start_tag + html.replace("\n", f"</i>\n{start_tag}") + "</i>"
        parts.append(html)
    return "".join(parts).split("\n")


@lru_cache
def _get_css_class(token: _TokenType) -> str:
    return next((name for parent, name in _CLASS_BY_TOKEN.items() if token in parent), "")
