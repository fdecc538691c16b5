import pytest

from hatch_skill_overlay.diagnostics import SkillOverlayError
from hatch_skill_overlay.installing.address import SourceKind, parse_address

HUB = "https://github.com/acme/kit"


@pytest.mark.parametrize(
    ("text", "location", "path", "ref", "skill"),
    [
        ("acme/kit", HUB, "", "", ""),
        ("github:acme/kit/skills/qa/", HUB, "skills/qa", "", ""),
        ("github.com/acme/kit@qa", HUB, "", "", "qa"),
        ("acme/kit/@core/qa#v1", HUB, "@core/qa", "v1", ""),
        ("acme/kit/skills#feature/x@tools:qa", HUB, "skills", "feature/x", "tools:qa"),
        (f"{HUB}/tree/v2/skills/qa?tab=readme", HUB, "skills/qa", "v2", ""),
        (f"{HUB}/blob/main/skills/qa/SKILL.md", HUB, "skills/qa", "main", ""),
        ("gitlab:group/sub/kit#v1", "https://gitlab.com/group/sub/kit", "", "v1", ""),
        ("https://git.test/a/b/c/-/tree/main/x", "https://git.test/a/b/c", "x", "main", ""),
        ("git@git.test:acme/kit.git#v1@qa", "git@git.test:acme/kit.git", "", "v1", "qa"),
        ("git+ssh://git:pw@git.test:22/k.git/x", "ssh://git@git.test:22/k.git", "x", "", ""),
        ("https://me:p@ss#1@git.test/kit@qa", "https://git.test/kit", "", "", "qa"),
        ("file:///srv/kit#abc123", "file:///srv/kit", "", "abc123", ""),
        ("acme/kit#kit@1.0.0@qa", HUB, "", "kit@1.0.0", "qa"),
        ("acme/kit#@acme/kit@1.0.0", HUB, "", "@acme/kit@1.0.0", ""),
        ("acme/kit/docs/tree/qa?ref=v1", HUB, "docs/tree/qa", "v1", ""),
        (f"{HUB}.git//skills?ref=a%2Fb@qa", f"{HUB}.git", "skills", "a/b", "qa"),
        (f"{HUB}/tree/fix/x/skills#fix/x", HUB, "skills", "fix/x", ""),
        (f"{HUB}/commit/abc1234", HUB, "", "abc1234", ""),
        ("https://bitbucket.org/a/b/src/v1/x?at=v1", "https://bitbucket.org/a/b", "x", "v1", ""),
        (
            "https://git.test/projects/A/repos/b/browse/x?at=refs%2Ftags%2Fv1",
            *("https://git.test/scm/A/b.git", "x", "refs/tags/v1", ""),
        ),
        ("py:Fast_API@qa", "fast-api", "", "", "qa"),
    ],
)
def test_each_form_of_a_source(project, text, location, path, ref, skill):
    found = parse_address(text)
    assert (found.location, found.path, found.ref, found.skill) == (location, path, ref, skill)


def test_a_path_that_exists_wins(project):
    project.write("acme/kit/SKILL.md", "")
    assert parse_address("acme/kit").kind is SourceKind.PATH
    assert parse_address("github:acme/kit").location == HUB


@pytest.mark.parametrize(
    "text",
    [
        "vendor/typo",
        "dist/kit.zip",
        "./acme/kit",
        "ext::sh -c x",
        "ftp://git.test/kit",
        "https://git.test/kit.zip",
        "https://me:hunter2/x@git.test/kit",
        "ssh://-oProxyCommand=x/kit",
        "acme/kit#--upload-pack=x",
        "acme/kit/../../x",
        "py:fastapi==1",
        "git.test::kit",
        "https://git.test/kit?token=hunter2",
        "https://git.test/kit?hunter2",
        "https://git.test/kit?version=v1",
        "acme/kit?ref=v1#v2",
        "acme/kit/skills?path=docs",
        f"{HUB}/blob/main/qa/SKILL.md#L10",
    ],
)
def test_what_is_no_source_is_refused_without_its_password(project, text):
    project.write("vendor/README.md", "")
    with pytest.raises(SkillOverlayError, match=r"install\.source") as raised:
        parse_address(text)
    assert "hunter2" not in str(raised.value)
