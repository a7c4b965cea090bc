"""report.html: one file with no script, which opens offline."""

from collections import defaultdict

from bench.config.params import CORE_PARAMETERS, Params
from bench.report import plots
from bench.report.answer import finals_metric_name, fine_print, headline, key_findings, metric_name
from bench.report.benchmarks import CAPTION, benchmark_tables
from bench.report.chart import Axis, Scale
from bench.report.confusions import MOST_CLASSES, Matrix
from bench.report.design import Design
from bench.report.diagnosis import curve_chart, curve_sentence, label_sentences
from bench.report.effect_plots import effect_charts, heat_maps
from bench.report.effect_words import family_title, sentences_by_family, undecided, value_text
from bench.report.effects import designs
from bench.report.next_steps import NOTHING_TO_DO, next_steps
from bench.report.rendering import render
from bench.report.standings import standings
from bench.store.records import Trial
from bench.store.summary import Picture, Pictures, Summary

MOST_SCREENED = 10
MOST_SUSPECTS = 12
"""More are folded away."""


def study_page(summary: Summary, trials: list[Trial], pictures: Pictures) -> str:
    searched = [trial for trial in trials if trial.baseline is None]
    samples: dict[str, list[Picture]] = defaultdict(list)
    for picture in pictures.samples:
        samples[picture.label].append(picture)
    finals = [(entry, entry.ranked_by) for entry in summary.ranking if entry.ranked_by]
    ends = [end for _, score in finals for end in (score.low, score.high)]
    return render(
        "study.html",
        summary=summary,
        metric=finals_metric_name(summary),
        headline=headline(summary),
        key_findings=key_findings(summary),
        fine_print=fine_print(summary),
        tables=standings(summary, MOST_SCREENED),
        finals=finals,
        finals_scale=Scale(Axis("", "share"), ends) if ends else None,
        latency_charts=[plots.finalists_by_latency(summary), plots.architectures_by_latency(summary)],
        benchmarks=benchmark_tables(summary),
        benchmarks_caption=CAPTION,
        settings=_settings(summary.best.params),
        most_classes=MOST_CLASSES,
        matrix=Matrix.of(summary.best.test.confusion if summary.best.test else [], summary.data.classes),
        curves=plots.learning_curves(summary, trials),
        search_metric=metric_name(summary),
        effects=[_family_section(summary, design) for design in designs(summary, searched)],
        progress=plots.search_progress(searched),
        failures=[trial for trial in searched if trial.state == "failed"],
        mistakes=pictures.mistakes,
        label_sentences=label_sentences(summary),
        suspects=pictures.suspects,
        most_suspects=MOST_SUSPECTS,
        samples=samples,
        steps=next_steps(summary),
        nothing_to_do=NOTHING_TO_DO,
        curve=(curve := summary.diagnosis.curve),
        curve_sentence=curve and curve_sentence(summary, curve),
        curve_chart=curve and curve_chart(summary, curve),
    )


def _family_section(summary: Summary, design: Design) -> dict[str, object]:
    family = design.best.family
    return {
        "title": family_title(family),
        "trials": len(design.runs),
        "sentences": sentences_by_family(summary).get(family, {}),
        "undecided": [name for name in undecided(summary, family) if name not in CORE_PARAMETERS],
        "maps": heat_maps(design),
        "charts": effect_charts(design, metric_name(summary)),
        "is_paired": design.is_paired,
        "has_rungs": design.rounds_set_by_time and len({run.trial.allowance for run in design.runs}) > 1,
    }


def _settings(params: Params) -> dict[str, str]:
    """The core parameters, and the others that are not at their defaults."""
    plain = {name: field.default for name, field in type(params).model_fields.items() if name not in CORE_PARAMETERS}
    values = {name: value for name, value in params.in_effect.items() if name not in plain or value != plain[name]}
    core_first = sorted(values, key=[*CORE_PARAMETERS, *values].index)
    return {name: value_text([values[name]]) for name in core_first}
