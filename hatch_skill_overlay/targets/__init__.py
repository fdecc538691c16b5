"""Where finished skills go. Each target makes a `Plan`, for `commit` to carry out."""
