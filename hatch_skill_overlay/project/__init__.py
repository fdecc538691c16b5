"""An author's skills: find them, render them, and plan the files that a build writes.

`rendering.render_project` makes the finished skills in memory. `build.plan_build` compares those
with the disk.
"""
