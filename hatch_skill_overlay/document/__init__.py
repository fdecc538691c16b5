"""A skill as text: its bytes, names, Markdown, frontmatter and checks."""
