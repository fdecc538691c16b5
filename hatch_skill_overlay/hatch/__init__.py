"""The Hatch adapter: a build hook, and the `skill` target."""
