import itertools
import json
import re
import subprocess
from pathlib import Path

import jsonschema
import pytest

from soakd.exporters.metrics import catalog
from soakd.grafana.generator import generate
from tests.support.programs import require
from tests.support.prometheus import DASHBOARDS, GRAFANA, PANELS

# The core panels in use, and their names in @grafana/schema.
CORE_PANELS = {
    "timeseries": "TimeSeries",
    "stat": "Stat",
    "table": "Table",
    "state-timeline": "StateTimeline",
}
each_dashboard = pytest.mark.parametrize("dashboard", DASHBOARDS.values(), ids=DASHBOARDS)


def test_the_committed_json_is_fresh():
    committed = {path.name: path.read_text() for path in GRAFANA.glob("dashboards/*")}
    assert committed == generate(), "run: python -P -m soakd.grafana.generator"


@each_dashboard
def test_panels_fill_the_grid_without_overlap(dashboard):
    cells = [
        cell
        for place in (panel["gridPos"] for panel in dashboard["panels"])
        for cell in itertools.product(
            range(place["x"], place["x"] + place["w"]), range(place["y"], place["y"] + place["h"])
        )
    ]
    assert sorted(cells) == list(itertools.product(range(24), range(len(cells) // 24)))


@each_dashboard
def test_it_opens_on_two_weeks_with_its_variables_and_annotations(dashboard):
    assert dashboard["time"] == {"from": "now-14d", "to": "now"}
    assert [each["name"] for each in dashboard["templating"]["list"]] == [
        "datasource",
        "instance",
        "tier",
        "window",
    ]
    assert {"Notes", "Changes"} <= {
        each["name"] for each in dashboard["annotations"]["list"] if each["enable"]
    }
    assert "inControlsMenu" not in json.dumps(dashboard)  # Grafana 12.3 shows nothing that is put there
    assert len({panel["id"] for panel in dashboard["panels"]}) == len(dashboard["panels"])


def test_every_panel_is_core_has_a_unit_and_says_what_bad_looks_like():
    for _, panel in PANELS:
        assert panel["type"] in CORE_PANELS
        assert panel["fieldConfig"]["defaults"]["unit"]
        assert "Bad: " in panel["description"], panel["title"]
        assert panel["datasource"] == {"type": "prometheus", "uid": "${datasource}"}


def test_every_selector_names_a_real_metric_and_its_labels_and_filters_by_instance():
    labels = {
        name: {"instance", *family.labels}
        for family in catalog.FAMILIES
        for name, _ in family.sample_names(family.labels)
    }
    queries = [target["expr"] for _, panel in PANELS for target in panel["targets"]]
    queries += [each["expr"] for page in DASHBOARDS.values() for each in page["annotations"]["list"]]
    for name, matchers in re.findall(r"(soakd_\w+)(\{.*?\})?", " ".join(queries)):
        assert 'instance=~"$instance"' in matchers
        assert set(re.findall(r'(\w+)[=!~]+"', matchers)) <= labels[name]
        assert ('tier=~"$tier"' in matchers) == ("tier" in labels[name]), name


@pytest.fixture(scope="module")
def published_schema(tmp_path_factory):
    """Grafana publishes its schema as TypeScript: `npm install @grafana/schema ts-json-schema-generator`."""
    converter = Path(require("ts-json-schema-generator"))
    types = converter.resolve().parents[2] / "@grafana/schema/dist/types/raw"
    lines = [f'export {{ Dashboard }} from "{types}/dashboard/x/dashboard_types.gen";']
    for name in CORE_PANELS.values():
        module = f"{types}/composable/{name.lower()}/panelcfg/x/{name}PanelCfg_types.gen"
        lines += [
            f'import * as {name} from "{module}";',
            f"export interface {name}Options extends {name}.Options {{}}",
        ]
        if name in ("TimeSeries", "StateTimeline"):
            lines.append(f"export interface {name}Custom extends {name}.FieldConfig {{}}")
    source = tmp_path_factory.mktemp("schema") / "all.ts"
    source.write_text("\n".join(lines))
    command = [converter, "--path", source, "--no-type-check", "--jsDoc", "none"]
    schema = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    # An annotation also carries its data source's own keys, such as Prometheus's `expr`.
    schema["definitions"]["AnnotationQuery"]["additionalProperties"] = True
    return schema


def violations(schema, kind, document):
    validator = jsonschema.Draft7Validator({**schema, "$ref": f"#/definitions/{kind}"})
    return [
        jsonschema.exceptions.best_match([error]).message[-200:] for error in validator.iter_errors(document)
    ]


def test_the_json_is_valid_against_grafanas_published_schema(published_schema):
    for dashboard in DASHBOARDS.values():
        assert violations(published_schema, "Dashboard", dashboard) == []
    for _, panel in PANELS:
        name = CORE_PANELS[panel["type"]]
        assert (
            violations(
                published_schema,
                f"{name}Options",
                panel.get("options", {"showHeader": True, "frameIndex": 0}),
            )
            == []
        )
        if f"{name}Custom" in published_schema["definitions"] and (
            custom := panel["fieldConfig"]["defaults"].get("custom")
        ):
            assert violations(published_schema, f"{name}Custom", custom) == []
    assert violations(
        published_schema,
        "Dashboard",
        {**DASHBOARDS["overview"], "panels": [{"type": "stat", "gridPosition": 1}]},
    )
