"""Work out a project's finished skills, in memory."""


# PART: Where a base comes from: a template, a folder, an archive or an installed skill.


# PART: Where finished skills go. Each target makes a `Plan`, for `commit` to carry out.


# PART: Render one template.


# PART: Know personal text wherever it lies, and keep it from other people.
