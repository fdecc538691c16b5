"""The least that a generator can do: render each template of the current folder, and write it."""

from pathlib import Path

import jinja2

environment = jinja2.Environment(
    loader=jinja2.FileSystemLoader(["skills", "templates"]), keep_trailing_newline=True
)
for path in sorted(Path("skills").glob("*/SKILL.md.tmpl")):
    name = path.parent.name
    template = environment.get_template(f"{name}/{path.name}")
    output = Path("plain", name, "SKILL.md")
    output.parent.mkdir(parents=True, exist_ok=True)
    text = template.render(name=name, host="claude", test_command="make test")
    output.write_text(text, encoding="utf-8")
