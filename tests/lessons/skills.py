"""Two small skills, and short ways to match against them."""

from pathlib import Path

from hatch_skill_overlay.lessons.library import Library, LibrarySkill
from hatch_skill_overlay.lessons.matching import Matcher
from hatch_skill_overlay.overlay.layers import Layer, Span

DEPLOY = """\
---
name: deploy
description: Release the web service to production, and roll a release back.
---

# Deploy

Take a backup of the database before each release. Wait 30 seconds between two health checks.

- Never deploy on a Friday afternoon.
- **Push the release** with `git push --force-with-lease` from the main
  branch.
- If the error rate rises after a release, roll back to the previous version at once.
- Undo a bad commit with `git reset HEAD~2`.
- Restart the gateway twice when the certificate changes.

```sh
kubectl rollout status deployment/web
docker image prune -a
```
"""
BREAD = """\
---
name: bread
description: Bake sourdough bread at home.
---

Feed the starter the evening before baking. Knead the dough until it is smooth.

Let the loaf cool completely before you slice it.
"""


def entry(name, text):
    return LibrarySkill(name, (Span.of([text], Layer.BASE, Path(name), 1),))


LIBRARY = (entry("deploy", DEPLOY), entry("bread", BREAD))


def matcher_of(entries=LIBRARY, method="embedding"):
    matcher = Matcher(Library(tuple(entries)))
    assert matcher.method == method
    return matcher


def outcome(match):
    return match.verdict, match.candidates[0].skill.name
