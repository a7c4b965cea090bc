"""Fills the templates. Every value is escaped."""

import jinja2

from bench.report import notation

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("bench.report"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.globals["family_names"] = notation.FAMILY_NAMES
_TEMPLATES.filters.update(
    percent=notation.percent,
    score_range=notation.score_range,
    milliseconds=notation.milliseconds,
    counted=notation.counted,
    rounded=notation.rounded,
    thousands="{:,}".format,
)


def render(template: str, **values: object) -> str:
    return _TEMPLATES.get_template(template).render(values)
