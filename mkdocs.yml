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
  - pymdownx.superfences
  - toc: { permalink: true }

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Home: index.md
  - Guides:
      - start.md
      - init.md
      - upgrades.md
      - agents.md
      - lessons.md
      - merging.md
      - authoring.md
      - sources.md
      - templates.md
      - hosts.md
      - overlays.md
      - installing.md
      - updating.md
      - suggestions.md
      - governing.md
      - needs.md
      - testing.md
      - publishing.md
      - hatch.md
      - preview.md
      - integrations.md
  - Reference:
      - reference/commands.md
      - reference/settings.md
      - reference/diagnostics.md
      - reference/formats.md
      - reference/api.md
  - The project:
      - upgrading.md
      - figures.md
      - limits.md
      - architecture.md
      - contributing.md
