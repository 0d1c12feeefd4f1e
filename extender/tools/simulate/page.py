"""The results as one HTML page, with its plots inside."""

import json
from collections.abc import Iterator
from importlib.resources import files

import jinja2

from extender.kube.schema import printable
from extender.tools.simulate.comparison import Results
from extender.tools.simulate.notes import notes
from extender.tools.simulate.plots import sections, style
from extender.tools.simulate.provenance import Provenance
from extender.tools.simulate.report import tables


def page(results: Results) -> str:
    template = files(__package__).joinpath("page.html").read_text(encoding="utf-8")
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    return environment.from_string(template).render(
        notes=notes(results),
        tables=tables(results),
        legend=[(printable(name), *style(i)) for i, name in enumerate(results.replays)],
        sections=sections(results),
        made=[(printable(term), printable(text)) for term, text in _made(results.provenance)],
    )


def _made(provenance: Provenance) -> Iterator[tuple[str, str]]:
    yield "Versions", ", ".join(f"{name} {version}" for name, version in provenance.versions.items())
    for each in provenance.inputs:
        yield str(each["role"]).title(), f"{each['path']}, SHA-256 {each['sha256'] or 'not taken'}"
    given = {key: value for key, value in provenance.arguments.items() if value or key == "seed"}
    yield "Arguments", _listed(given)
    for run, plugins in provenance.plugins.items():
        described = (
            f"{each['kind']} {each['name']}({_listed(each['args'])})"
            + f", weight {each.get('weight')}" * (each.get("weight", 1) != 1)
            for each in plugins
        )
        yield run, "; ".join(described) or "the scheduler's own scorers and victims"


def _listed(values: dict[str, object]) -> str:
    return ", ".join(f"{key}={json.dumps(value, ensure_ascii=False)}" for key, value in values.items())
