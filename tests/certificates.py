"""Files for mutual TLS."""

import ssl

import trustme

from extender.server.tls import TlsFiles


class Certificates:
    """A CA, with a certificate for the extender and one for its caller."""

    def __init__(self, folder, authority=None):
        folder.mkdir(exist_ok=True)
        authority = authority or trustme.CA()
        self.ca = folder / "ca.crt"
        authority.cert_pem.write_to_path(self.ca)
        self.server = TlsFiles(*_write(authority.issue_cert("127.0.0.1"), folder / "server"), self.ca)
        self.client = _write(authority.issue_cert("kube-scheduler"), folder / "client")

    def flags(self):
        cert, key, ca = self.server
        return [f"--tls-cert={cert}", f"--tls-key={key}", f"--tls-client-ca={ca}"]

    def caller(self, identity):
        """A context that trusts this CA. identity: the Certificates whose client it is, or None."""
        context = ssl.create_default_context(cafile=self.ca)
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
        if identity:
            context.load_cert_chain(*identity.client)
        return context


def _write(issued, path):
    cert, key = path.with_suffix(".crt"), path.with_suffix(".key")
    issued.cert_chain_pems[0].write_to_path(cert)
    issued.private_key_pem.write_to_path(key)
    return cert, key
