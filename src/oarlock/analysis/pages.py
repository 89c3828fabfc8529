"""Renders the HTML pages in templates/. They have no scripts and nothing to fetch."""

from __future__ import annotations


def render(template: str, **values: object) -> str:
    import jinja2  # only --html needs it

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("oarlock.analysis"),
        autoescape=True,
        finalize=_visible,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template(template).render(values)


def _visible(value: object) -> object:
    """Names come from untrusted files, so invisible characters are shown as escapes."""
    if type(value) is not str:  # A macro's result is a subclass, and holds markup.
        return value
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in value)
