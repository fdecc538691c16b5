from pathlib import Path

import pytest

from hatch_skill_overlay.lessons.anonymise import anonymise


@pytest.fixture(autouse=True)
def machine(monkeypatch):
    monkeypatch.setattr("getpass.getuser", lambda: "jdoe")
    monkeypatch.setattr("platform.node", lambda: "tardis.example.net")


@pytest.mark.parametrize(
    ("typed", "shared"),
    [
        ("see /srv/people/jd/notes and /srv/people/jdx", "see ~/notes and /srv/people/jdx"),
        ("/home/maria/app.py fails, says Maria", "~/app.py fails, says <user>"),
        ("file:///Users/li.wei/x", "file://~/x"),
        (r"C:\Users\Ann Lee\app and C:\\Users\\bob\\x", r"~\app and ~\\x"),
        ("/mnt/c/Users/bob/x", "~/x"),
        ("mail a.b+c@corp.test.", "mail <email>."),
        ("JDoe's key works on tardis only", "<user>'s key works on <host> only"),
        ("ssh -p 22 ops@gate-1; gate-1 is slow", "ssh -p 22 <user>@<host>; <host> is slow"),
        ("ssh deploy@web, then make deploy for web", "ssh <user>@<host>, then make deploy for web"),
        ("ssh prod-db-3 and ssh -J a b2", "ssh <host> and ssh -J a <host>"),
        ("/data/home/olga/x", "~/x"),
        ("js@build-07 $ make", "<user>@<host> $ make"),
        ("[kw@gpu3 src]$ ls", "[<user>@<host> src]$ ls"),
        ("ml@MacBook-Pro proj % ls", "<user>@<host> proj % ls"),
        ("db01.prod.acme.de, DB02.ACME.COM, addr:2001:db8::9", "<host>, <host>, addr:<ip>"),
        ("kim@laptop:~/src$ make", "<user>@<host>:~/src$ make"),
        ("ssh root@10.0.0.7", "ssh <user>@<host>"),
        ("db1.prod.acme.com and vault.internal", "<host> and <host>"),
        ("http://buildbox:8080/x, https://ci.acme.de/", "http://<host>:8080/x, https://<host>/"),
        ("HOST=192.168.1.20:5432 or 2001:db8::7.", "HOST=<ip>:5432 or <ip>."),
        ("http://10.1.2.3/health", "http://<ip>/health"),
    ],
)
def test_what_tells_of_a_person_or_a_machine_goes(typed, shared):
    assert anonymise(typed, Path("/srv/people/jd"))[0] == shared


@pytest.mark.parametrize(
    "text",
    [
        "bind 0.0.0.0, not 127.0.0.1 or ::1; open http://localhost:3000 or host.docker.internal",
        "git@github.com:org/repo, https://docs.python.org/3/ and api.stripe.com",
        "react@18.2.0, actions/checkout@v4, @types/node, icon@2x.png, pkg==1.2.3.4",
        "SKILL.local.md, .env.local, threading.local(), os.path.join, java.io.File",
        "rsync the build, then npm i react@latest; ssh ignores the key; ssh -T git@github.com",
        "redis://redis:6379, opencv 4.8.0.76, raw.githubusercontent.com, threading.local",
        "http://localhost/home/feed and src/pages/home/index.tsx",
        "ssh " + "-a " * 60,
        "x[1::2], std::vector, 12:30:45, src/home/page.tsx, the root cause",
    ],
)
def test_what_is_the_same_for_everybody_stays(text):
    assert anonymise(text, Path("/root")) == (text, ())
