site_name: hatch-skill-overlay
site_description: Make any agent skill yours, and keep it yours through every upgrade.

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.footer, navigation.sections, search.highlight]
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
      primary: black
      toggle: { icon: material/weather-night, name: Switch to dark mode }
    - media: "(prefers-color-scheme: dark)"
      scheme: slate
      primary: black
      toggle: { icon: material/weather-sunny, name: Switch to light mode }

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.snippets: { check_paths: true }
  - pymdownx.superfences
  - toc: { permalink: true }

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Home: index.md
  - For users:
      - start.md
      - recipes.md
      - init.md
      - overlays.md
      - upgrades.md
      - agents.md
      - lessons.md
      - installing.md
      - preview.md
  - For authors:
      - authoring.md
      - sources.md
      - templates.md
      - testing.md
      - hatch.md
      - publishing.md
  - For teams:
      - teams.md
      - governing.md
  - Reference:
      - reference/commands.md
      - reference/settings.md
      - reference/diagnostics.md
      - merging.md
      - reference/formats.md
      - reference/json.md
      - reference/api.md
      - limits.md
      - figures.md
      - Changelog: changelog.md
  - For contributors:
      - contributing.md
      - architecture.md
