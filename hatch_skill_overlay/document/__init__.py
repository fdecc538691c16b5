"""A skill as text: its encoding, names, Markdown and frontmatter, and the checks on them."""
