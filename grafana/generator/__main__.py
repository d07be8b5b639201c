from pathlib import Path

from soakd.grafana.generator import generate

folder = Path(__file__).resolve().parents[1] / "dashboards"
for name, text in generate().items():
    (folder / name).write_text(text, "utf-8")
