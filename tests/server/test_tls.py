import ssl
from contextlib import suppress

import pytest

from app.server import certificates
from app.server.settings import TlsSettings
from app.server.tls import Tls
from app.store.database import CannotStart


def served(tls, authority, name="localhost"):
    """The serial number that a client which trusts `authority` is shown."""
    up, down = ssl.MemoryBIO(), ssl.MemoryBIO()
    context = ssl.create_default_context(cadata=authority)
    context.verify_flags |= ssl.VERIFY_X509_STRICT
    client, server = context.wrap_bio(down, up, server_hostname=name), tls.context.wrap_bio(up, down, True)
    for side in (client, server) * 3:
        with suppress(ssl.SSLWantReadError):
            side.do_handshake()
    return client.getpeercert()["serialNumber"]


def issued(folder, *names):
    """Settings for a certificate and a key in files of their own, as an operator would bring them."""
    folder.mkdir(exist_ok=True)
    (folder / "ca.crt").write_bytes(certificates.issue(folder, names))
    certificate, mark, key = (folder / "server.pem").read_text().partition("-----BEGIN PRIVATE")
    (folder / "tls.crt").write_text(certificate)
    (folder / "tls.key").write_text(mark + key)
    return TlsSettings(folder / "tls.crt", folder / "tls.key", folder / "ca.crt", names)


def test_the_generated_certificate_covers_the_extra_names_and_no_other(tmp_path):
    tls = Tls(tmp_path, TlsSettings(names=("hub.example.com", "192.0.2.7")), "127.0.0.1")
    assert (
        len({served(tls, tls.authority, name) for name in ("hub.example.com", "192.0.2.7", "127.0.0.1")}) == 1
    )
    with pytest.raises(ssl.SSLCertVerificationError):
        served(tls, tls.authority, "other.example.com")


def test_certificates_are_renewed_before_they_expire_and_old_kubeconfigs_still_trust_them(
    tmp_path, monkeypatch
):
    with monkeypatch.context() as short:
        short.setattr(certificates, "LIFE_DAYS", 30)
        short.setattr(certificates, "AUTHORITY_DAYS", 100)
        tls = Tls(tmp_path, TlsSettings(), "127.0.0.1")
    authority, first = tls.authority, served(tls, tls.authority)
    assert tls.refresh()
    assert tls.authority != authority
    assert served(tls, authority) == served(tls, tls.authority) != first
    assert not tls.refresh()


def test_an_operators_certificate_is_replaced_when_its_files_change_and_are_sound(tmp_path):
    settings = issued(tmp_path / "own", "hub.example.com")
    tls = Tls(tmp_path, settings, "127.0.0.1")
    assert (tls.name, tls.authority) == ("hub.example.com", settings.authority.read_text())
    first, old_key = served(tls, tls.authority, tls.name), settings.key.read_text()
    assert not tls.refresh()

    issued(tmp_path / "own", "hub.example.com")
    new_key = settings.key.read_text()
    settings.key.write_text(old_key)
    with pytest.raises(CannotStart, match="does not match the key"):
        tls.refresh()
    assert served(tls, tls.authority) == first

    settings.key.write_text(new_key)
    assert tls.refresh()
    assert served(tls, tls.authority) != first


@pytest.mark.parametrize(("key", "complaint"), [("missing.key", "missing.key"), ("ca.crt", "no private key")])
def test_a_wrong_key_file_is_named(tmp_path, key, complaint):
    with pytest.raises(CannotStart, match=complaint):
        Tls(tmp_path, TlsSettings(issued(tmp_path).certificate, tmp_path / key), "127.0.0.1")
