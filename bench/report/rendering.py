"""Fills the templates. Every value is escaped."""

import jinja2

from bench.families import FAMILIES
from bench.report.audit import audit_lines
from bench.report.plots import colour_of
from bench.system import notation

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("bench.report"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.globals["families"] = FAMILIES
_TEMPLATES.filters.update(
    colour=colour_of,
    audit_lines=audit_lines,
    percent=notation.percent,
    score_range=notation.score_range,
    milliseconds=notation.milliseconds,
    counted=notation.counted,
    rounded=notation.rounded,
    thousands="{:,}".format,
)


def render(template: str, **values: object) -> str:
    return _TEMPLATES.get_template(template).render(values)
