"""A `SKILL.md` as text: frontmatter, Markdown structure, our comments and validation."""
