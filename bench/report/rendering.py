"""Fills the templates. Every value is escaped."""

import re

import jinja2
from markupsafe import Markup

from bench.families import FAMILIES
from bench.report.audit import audit_lines
from bench.report.plots import colour_of
from bench.system import notation

_AFTER_A_JOINT = re.compile(r"(?<=\S_)(?=[^\s_])|(?<=\w/)(?=\w)")


def breakable(text: object) -> Markup:
    """A long name may then wrap after an underscore or a slash, instead of at any letter."""
    return Markup("<wbr>").join(_AFTER_A_JOINT.split(str(text)))


_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("bench.report"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.globals["families"] = FAMILIES
_TEMPLATES.filters.update(
    breakable=breakable,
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
