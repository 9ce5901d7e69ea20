"""Who can read a gallery after a save, as the kernel answers for real users."""

import errno
import os
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from helpers import run_python
from l1query import Index
from shares import on_share

pytestmark = pytest.mark.skipif(sys.platform != "linux" or os.geteuid() != 0, reason="acts as other users")

ADA, BOB, CY, DI, ED, TEAM = range(61001, 61007)
# Each also has a group of their own number.
GROUPS = {ADA: [], BOB: [TEAM], CY: [TEAM], DI: [BOB], ED: [ADA]}
ACL, DEFAULT_ACL = "system.posix_acl_access", "system.posix_acl_default"


def acl(users, group=0, mask=6):
    entries = [(1, 6, -1), *((2, *pair[::-1]) for pair in users.items()), (4, group, -1), (16, mask, -1), (32, 0, -1)]
    return struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)


def rights(path):
    def can(user, flag):
        return subprocess.call(["test", flag, path], user=user, group=user, extra_groups=GROUPS[user]) == 0

    return {user: "r" * can(user, "-r") + "w" * can(user, "-w") for user in GROUPS}


def status(path):
    found = path.stat()
    return found.st_uid, found.st_gid, found.st_mode, [os.getxattr(path, name) for name in os.listxattr(path)]


def become(user, groups=None):
    return f"os.setgroups({groups or GROUPS.get(user, [])}), os.setgid({user}), os.setuid({user})"


def remove_as(user, path, label=0, groups=None):
    code = f"""
        import os, sys, l1query
        {become(user, groups)}
        try:
            with l1query.Index.edit(sys.argv[1]) as index:
                index.remove({label})
        except OSError as error:
            print(error)
    """
    return run_python(code, path)


@pytest.fixture
def path(index):
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        index.save(path := Path(folder, "index"))
        yield path


def give(path, owner, group, access):
    os.chown(path, owner, group)
    path.chmod(access) if isinstance(access, int) else os.setxattr(path, ACL, access)


@pytest.mark.parametrize("access", [0o600, 0o640, 0o604, acl({CY: 4})])
def test_root_keeps_everything_from_the_first_byte(path, index, access):
    give(path, ADA, TEAM, access)
    os.setxattr(path.parent, DEFAULT_ACL, acl({DI: 6}))
    before, seen = status(path), []
    index.save(path, progress=lambda *_: seen.extend(map(status, path.parent.iterdir())))
    assert len(seen) >= 3
    assert all(one == before for one in [*seen, status(path)])


@pytest.mark.parametrize(
    ("writer", "group", "access"),
    [
        (BOB, TEAM, 0o660),
        (ADA, TEAM, 0o640),
        (BOB, ADA, 0o666),
        (BOB, ADA, acl({BOB: 6}, group=4)),
        (BOB, TEAM, acl({DI: 7}, group=7)),
        (ADA, TEAM, acl({DI: 6}, group=6, mask=4)),
    ],
)
def test_a_user_who_cannot_keep_the_owners_keeps_the_access(path, writer, group, access):
    give(path, ADA, group, access)
    before = rights(path)
    assert (remove_as(writer, path), rights(path)) == ("", before)
    assert (remove_as(ADA, path, 1), rights(path)) == ("", before)
    assert (len(Index.load(path)), os.listdir(path.parent)) == (10, ["index"])


@pytest.mark.parametrize("owner", [ADA, 0])
@pytest.mark.parametrize("mode", [0o060, 0o460, 0o466, 0o066])
def test_an_owner_with_fewer_rights_than_the_writer(path, owner, mode):
    give(path, owner, TEAM, mode)
    before = rights(path)
    for label, writer in enumerate([BOB, CY]):
        assert (remove_as(writer, path, label), rights(path), os.listdir(path.parent)) == ("", before, ["index"])


@pytest.mark.parametrize("owner", [ADA, BOB])
def test_a_writer_who_cannot_read_gains_nothing(path, owner):
    give(path, owner, TEAM, 0o220)
    before = rights(path)
    run_python(f"import os, sys, l1query; {become(BOB)}; l1query.Index([]).save(sys.argv[1])", path)
    assert (len(Index.load(path)), rights(path), os.listdir(path.parent)) == (0, before, ["index"])


@pytest.mark.parametrize("writer", [0, ADA, BOB])
def test_notes_in_extended_attributes_stay(path, writer):
    give(path, ADA, TEAM, 0o660)
    os.setxattr(path, "user.note", b"consent on file")
    assert (remove_as(writer, path), os.getxattr(path, "user.note")) == ("", b"consent on file")


def test_a_group_that_was_shut_out_stays_out(path):
    give(path, ADA, TEAM, 0o604)
    assert remove_as(ADA, path) == ""
    assert [rights(path)[user] for user in (ADA, BOB, DI)] == ["rw", "", "r"]


def test_without_acls_it_needs_the_owner_in_the_group(path, monkeypatch):
    on_share(monkeypatch, FAIL_fsetxattr=errno.ENOTSUP)
    give(path, ADA, TEAM, 0o660)
    assert "let its owner change it" in remove_as(BOB, path)
    assert (len(Index.load(path)), os.listdir(path.parent)) == (12, ["index"])
    member = pytest.importorskip("pwd").getpwnam("nobody")
    give(path, member.pw_uid, member.pw_gid, 0o660)
    assert remove_as(BOB, path, groups=[member.pw_gid]) == ""
    assert status(path) == (BOB, member.pw_gid, 0o100660, [])


def test_the_right_to_write_in_the_folder_is_not_enough(path):
    give(path, ADA, ADA, 0o644)
    assert "read-only" in remove_as(BOB, path)


def test_a_folder_that_cannot_be_listed(path):
    give(path, ADA, ADA, 0o600)
    give(path.parent, ADA, ADA, 0o300)
    assert (remove_as(ADA, path), len(Index.load(path)), os.listdir(path.parent)) == ("", 11, ["index"])


def test_another_users_killed_save_is_cleared_up(path, monkeypatch):
    give(path, BOB, TEAM, 0o660)
    with monkeypatch.context() as patch:
        on_share(patch, KILL_IN=path.parent, KILL_AT=2)
        with pytest.raises(AssertionError):
            remove_as(BOB, path)
    assert len(os.listdir(path.parent)) == 3
    assert (remove_as(CY, path), os.listdir(path.parent)) == ("", ["index"])
