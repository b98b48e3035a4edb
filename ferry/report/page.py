"""report.html: one page that needs no network."""

from pathlib import Path
from typing import Any

import jinja2

from ferry.base.files import write_text
from ferry.report import plots
from ferry.report.summary import incidents_text, number, return_text, source_notes, success_text


def write_page(path: Path, report: dict[str, Any], description: str, source: dict[str, Any]) -> None:
    """Write the page from the content of report.json and the results of train-source."""
    curves = [
        (
            plots.transfer_curve(report["trials"], source["source_return"]),
            "Each target episode that translate ran or read, scored by the source's reward model.",
        ),
    ]
    if report["returns"]:
        curves.insert(0, (plots.episode_returns(report["returns"]), "Every evaluation episode."))
    if report["state_errors"]:
        caption = f"How far the translated state was from the true one in evaluation. Renderer: {report['renderer']}."
        curves.append((plots.state_errors(report["state_errors"]), caption))
    if source["curve"]:
        curves.append((plots.learning_curve(source["curve"]), "Training the source policy."))
    if errors := source["findings"].get("model_errors"):
        curves.append((plots.model_errors(errors), "The planner's model, on episodes that it has not learned from."))
    about_source = {"source_steps": source["episode_steps"], "source_notes": source_notes(source)}
    write_text(path, template("page.html").render(report | about_source, description=description, curves=curves))


def template(name: str) -> jinja2.Template:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("ferry.report", "."), autoescape=True, undefined=jinja2.StrictUndefined
    )
    templates.filters.update(
        number=number, return_text=return_text, success_text=success_text, incidents_text=incidents_text
    )
    return templates.get_template(name)
