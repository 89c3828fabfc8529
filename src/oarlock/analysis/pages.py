"""What the HTML pages share. They have no scripts and nothing to fetch."""

from __future__ import annotations

import html

_STYLE = """
:root { color-scheme: light dark; --ink: #1d2430; --faint: #667085; --rule: #e1e5eb;
  --paper: #fff; --main: #1f6fb2; --cpu: #c98a00; --bad: #c62828; --bad-row: #fdecea; }
@media (prefers-color-scheme: dark) { :root { --ink: #e4e8ee; --faint: #98a2b3; --rule: #303845;
  --paper: #151a21; --main: #6cb2ee; --cpu: #e9b949; --bad: #ff7b72; --bad-row: #3a1f21; } }
body { font: 14px/1.5 system-ui, sans-serif; color: var(--ink); background: var(--paper);
  max-width: 1200px; margin: 2em auto; padding: 0 1em; overflow-wrap: anywhere; }
h1 { font-size: 1.5em; margin: 0; } h2 { font-size: 1.1em; margin: 1.6em 0 .2em; }
.faint { color: var(--faint); margin: 0; }
.verdict { border-left: 4px solid var(--main); padding: .5em 1em; font-size: 1.1em; }
.verdict.bad { border-color: var(--bad); background: var(--bad-row); }
svg { width: 100%; } svg text { fill: var(--faint); font-size: 12px; }
.grid { stroke: var(--rule); } .limit { stroke: var(--bad); stroke-dasharray: 5 4; }
polyline { fill: none; stroke: var(--faint); stroke-opacity: .5; }
circle { fill: var(--main); } circle.cpu { fill: var(--cpu); } circle.bad { fill: var(--bad); }
.scroll { overflow-x: auto; }
table { border-collapse: collapse; width: 100%; font-size: 13px; overflow-wrap: normal; }
th, td { text-align: left; padding: .2em .6em; border-bottom: 1px solid var(--rule);
  font-variant-numeric: tabular-nums; unicode-bidi: isolate; }
tr.bad { background: var(--bad-row); } tr:target { outline: 2px solid var(--main); }
"""


def whole_page(title: str, body: str, style: str) -> str:
    """`body` is HTML, and `style` adds to the shared rules."""
    return f"""<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{escaped(title)}</title>
<style>{_STYLE}{style}</style>
<h1>{escaped(title)}</h1>
{body}</html>
"""


def escaped(text: str) -> str:
    """Names come from strangers' files: no markup, and no invisible characters."""
    return html.escape("".join(c if c.isprintable() else ascii(c)[1:-1] for c in text))
