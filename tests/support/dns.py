"""A name server on loopback, and domains whose mail it can prove."""

import base64
import socket
import threading
from functools import cache

import dkim
import dns.message
import dns.rcode
import dns.rrset
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa


@cache
def _key():
    key, encoding = rsa.generate_private_key(65537, 2048), serialization.Encoding
    private = key.private_bytes(
        encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption()
    )
    public = key.public_key().public_bytes(encoding.DER, serialization.PublicFormat.SubjectPublicKeyInfo)
    return private, "v=DKIM1; p=" + base64.b64encode(public).decode()


def key_record():
    return _key()[1]


def signed(raw, domain, selector=b"key", **options):
    return dkim.sign(raw, selector, domain.encode(), _key()[0], linesep=b"\n", **options) + raw


class NameServer:
    """Every domain has the key that `signed` uses. Names with the label "silent" are never answered."""

    def __init__(self):
        self.socket = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        self.socket.bind(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self.socket.getsockname()[1]}"
        self.texts, self.asked, self.time_to_live = {}, [], 60
        #: By name, records other than TXT, as their type and data.
        self.records, self.is_down = {}, False
        threading.Thread(target=self._serve, daemon=True).start()

    def _serve(self):
        while (packet := self.socket.recvfrom(4096))[0]:
            query = dns.message.from_wire(packet[0])
            name, reply = query.question[0].name.to_text(True), dns.message.make_response(query)
            self.asked.append(name)
            if text := key_record() if name.startswith("key._domainkey.") else self.texts.get(name):
                strings = " ".join(f'"{text[start : start + 255]}"' for start in range(0, len(text), 255))
                reply.answer.append(dns.rrset.from_text(name + ".", self.time_to_live, "IN", "TXT", strings))
            elif name in self.records and self.records[name][0] == query.question[0].rdtype.name:
                reply.answer.append(dns.rrset.from_text(name + ".", 60, "IN", *self.records[name]))
            else:
                reply.set_rcode(dns.rcode.NXDOMAIN)
            if "silent" not in name.split(".") and not self.is_down:
                self.socket.sendto(reply.to_wire(), packet[1])
        self.socket.close()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.socket.sendto(b"", self.socket.getsockname())
