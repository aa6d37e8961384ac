"""The TLS port's certificate: the operator's or the hub's own, replaced while the hub runs."""

import asyncio
import logging
import socket
import ssl
from collections.abc import Callable
from pathlib import Path

from cryptography import x509

from app import metrics
from app.server import certificates
from app.server.settings import TlsSettings
from app.store.database import CannotStart

logger = logging.getLogger(__name__)
CHECK_SECONDS = 60
RENEW_DAYS = 90


class Tls:
    def __init__(self, folder: Path, settings: TlsSettings, host: str) -> None:
        self._folder, self._settings, self._host = folder, settings, host
        self._file = settings.certificate or folder / "server.pem"
        self.context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.authority: str | None = None
        """What clients must trust, in PEM. None for the system's authorities."""
        self._load()

    @property
    def name(self) -> str:
        """A name by which the certificate is valid, for the kubeconfig."""
        if not self._settings.certificate:
            return self._host
        names = [name for name in certificates.names_in(self.certificate) if "*" not in name]
        return next(iter(self._settings.names or ([] if self._host in names else names)), self._host)

    def refresh(self) -> bool:
        """Renews the hub's own certificate in good time, and takes up the operator's when it changes."""
        if self._settings.certificate:
            due = self._stamps() != self._loaded
        else:
            due = certificates.days_left(self.certificate) < RENEW_DAYS
        if due:
            self._load()
            logger.info(
                "serving a new certificate, valid until %s", self.certificate.not_valid_after_utc.date()
            )
        return due

    async def keep_fresh(self, on_change: Callable[[], object]) -> None:
        while True:
            await asyncio.sleep(CHECK_SECONDS)
            try:
                if self.refresh():
                    on_change()
            except CannotStart as error:
                logger.error("%s; keeping the present one", error)

    def _stamps(self) -> list[int | None]:
        files = filter(None, (self._file, self._settings.key, self._settings.authority))
        return [file.stat().st_mtime_ns if file.exists() else None for file in files]

    def _load(self) -> None:
        settings, authority = self._settings, None
        try:
            if not settings.certificate:
                names = [self._host, socket.gethostname(), *settings.names]
                authority = certificates.issue(self._folder, names).decode()
            stamps = self._stamps()
            for file in filter(None, (settings.key, settings.authority)):
                file.stat()  # OpenSSL would not say which file is missing
            chain = x509.load_pem_x509_certificates(self._file.read_bytes())
            if settings.authority:
                trusted = x509.load_pem_x509_certificates(settings.authority.read_bytes())
                authority = b"".join(each.public_bytes(certificates.PEM) for each in trusted).decode()
            elif chain[-1].issuer == chain[-1].subject:
                authority = chain[-1].public_bytes(certificates.PEM).decode()
            # On a spare context first: a pair that does not match would spoil the one in use.
            for context in (ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), self.context):
                context.load_cert_chain(self._file, settings.key, password=_no_password)
        except ssl.SSLError as error:
            why = (
                "it does not match the key" if "MISMATCH" in str(error) else "no private key in PEM was found"
            )
            raise CannotStart(f"cannot use the certificate {self._file}: {why} ({error})") from None
        except (OSError, ValueError) as error:
            raise CannotStart(f"cannot use the certificate {self._file}: {error}") from None
        self.certificate, self.authority, self._loaded = chain[0], authority, stamps
        metrics.CERTIFICATE_EXPIRY.set(self.certificate.not_valid_after_utc.timestamp())
        if certificates.days_left(self.certificate) < 0:
            logger.warning("the certificate %s has expired", self._file)


def _no_password() -> bytes:
    """OpenSSL would otherwise ask on the terminal."""
    raise ValueError("its key has a password")
