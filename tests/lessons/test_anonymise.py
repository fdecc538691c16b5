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
        ("ssh -p 22 ops@bastion; bastion is slow", "ssh -p 22 <user>@<host>; <host> is slow"),
        ("kim@laptop:~/src$ make", "<user>@<host>:~/src$ make"),
        ("ssh root@10.0.0.7", "ssh <user>@<host>"),
        ("db1.prod.acme.com and vault.internal", "<host> and <host>"),
        ("http://buildbox:8080/x, https://ci.acme.de/", "http://<host>:8080/x, https://<host>/"),
        ("HOST=192.168.1.20:5432 or 2001:db8::7.", "HOST=<ip>:5432 or <ip>."),
        ("http://10.1.2.3/health", "http://<ip>/health"),
    ],
)
def test_what_tells_of_a_person_or_a_machine_goes(typed, shared):
    assert anonymise(typed, Path("/srv/people/jd")).text == shared


@pytest.mark.parametrize(
    "text",
    [
        "bind 0.0.0.0, not 127.0.0.1 or ::1; open http://localhost:3000 or host.docker.internal",
        "git@github.com:org/repo, https://docs.python.org/3/ and api.stripe.com",
        "react@18.2.0, actions/checkout@v4, @types/node, icon@2x.png, pkg==1.2.3.4",
        "SKILL.local.md, .env.local, threading.local(), os.path.join, java.io.File",
        "x[1::2], std::vector, 12:30:45, src/home/page.tsx, the root cause",
    ],
)
def test_what_is_the_same_for_everybody_stays(text):
    assert anonymise(text, Path("/root")) == (text, ())
