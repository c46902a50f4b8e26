import os
import unicodedata

import pytest

from pipeline.errors import WaldoError
from pipeline.web import password
from pipeline.web.logins import LoginStore
from tests.support.commands import run_expecting_error, run_waldo
from tests.support.pages import PASSWORD, make_password_environment

VERSION_1_RECORD = """{"version": 1,
"salt": "8a9224f331a8bd52e44ec715545dea5a",
"hash": "dd25b8a54ea4197aa56830fdc965d8f5f8fdfe8b2f339f13b016a0f5253ff21f"}"""


@pytest.fixture(autouse=True)
def password_path(tmp_path, monkeypatch):
    monkeypatch.setenv(
        "WALDO_PASSWORD_FILE", make_password_environment(tmp_path)["WALDO_PASSWORD_FILE"]
    )
    return password.get_password_path()


def test_password_file_does_not_reveal_the_password(password_path):
    run_waldo("password", input=f"\ufeff{PASSWORD}\r\n")
    assert password.verify_password(unicodedata.normalize("NFD", PASSWORD))
    assert not password.verify_password(PASSWORD.upper())
    assert "pit crew" not in password_path.read_text()
    assert os.name != "posix" or password_path.stat().st_mode & 0o077 == 0


def test_login_survives_a_restart_until_logout_or_a_new_password(tmp_path, password_path):
    password.set_password(PASSWORD)
    path = tmp_path / "logins"
    logins = LoginStore(path)
    retained_token, revoked_token = logins.create_token(), logins.create_token()
    logins.revoke_token(revoked_token)
    restarted = LoginStore(path)
    assert restarted.is_valid_token(retained_token)
    stored_texts = [*path.read_text().split(), *password_path.read_text().split('"')]
    assert not any(map(restarted.is_valid_token, [revoked_token, "", *stored_texts]))
    password.set_password(PASSWORD)
    assert not restarted.is_valid_token(retained_token)


def test_login_works_when_its_file_cannot_be_written(password_path):
    password.set_password(PASSWORD)
    logins = LoginStore(password_path / "not a directory")
    assert logins.is_valid_token(logins.create_token())


def test_password_file_of_version_1_is_accepted(password_path):
    password_path.parent.mkdir()
    password_path.write_text(VERSION_1_RECORD)
    assert password.verify_password(PASSWORD)


def test_short_password_is_rejected(password_path):
    assert "from 8" in run_expecting_error("password", input="short\n")
    assert not password_path.exists()


@pytest.mark.parametrize("contents", ["", "[]", '{"version": 2, "salt": "", "hash": ""}'])
def test_corrupt_password_file_rejects_every_login_and_can_be_reset(password_path, contents):
    password_path.parent.mkdir()
    password_path.write_text(contents)
    assert not LoginStore(None).is_valid_token("")
    with pytest.raises(WaldoError, match="run `waldo password` again"):
        password.verify_password(PASSWORD)
    password.set_password(PASSWORD)
    assert password.verify_password(PASSWORD)
