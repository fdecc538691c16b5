import json

import pytest
import yaml

from tests.support import Folder, skill_text


class Catalog(Folder):
    def lists(self, *entries, rules=()):
        manifest = {"version": "1", "catalog": list(entries), "suggestionRules": list(rules)}
        self.write("registry-manifest.yaml", yaml.safe_dump(manifest, sort_keys=False))

    def suggests(self, *entries, only=None):
        """One rule that always suggests these entries, or `only` some, as skills."""
        skills = only or [entry["id"] for entry in entries]
        self.lists(*entries, rules=[{"condition": {"always": True}, "suggest": {"skills": skills}}])

    def skill(self, name, **keys):
        self.write(f"{name}/SKILL.md", skill_text(name.rpartition("/")[2]))
        return {"id": name, "path": name, **keys}

    def layer(self, name, extends, text="## Team\n\nAsk first.\n"):
        self.write(f"{name}/SKILL.local.md", text)
        return {"id": name, "path": f"{name}/SKILL.local.md", "extends": extends}

    def prs(self, name, text="", **keys):
        self.write(f"{name}.prs", text)
        return {"id": name, "path": f"{name}.prs", **keys}


@pytest.fixture
def catalog(tmp_path):
    return Catalog(tmp_path / "registry")


@pytest.fixture
def suggest(cli, catalog):
    """The JSON report, with the choices' `labels` and the diagnostics' `ids` added."""

    def run(*flags, code=0):
        result = cli("suggest", "--catalog", catalog.path, "--json", *flags, code=code)
        report = json.loads(result.stdout)
        labels = [choice["name"] for choice in report.get("choices", ())]
        return {**report, "labels": labels, "ids": [d["id"] for d in report["diagnostics"]]}

    return run
