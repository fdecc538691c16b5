site_name: Team skills
theme:
  name: mkdocs
  color_mode: auto
  user_color_mode_toggle: true
  highlightjs: false
plugins:
  - search
  - skill-overlay
