"""Encrypts what passes through Ansible's temporary files and its verbose output.

It hides a text from someone who reads those later. It does not prove who wrote it, which is the connection's job.
"""

from __future__ import annotations

import base64
import hashlib
import json
import os
from typing import Any

_NONCE_BYTES = 16


def seal(value: object, key: str) -> str:
    """Return a value as encrypted JSON, in Base64."""
    nonce = os.urandom(_NONCE_BYTES)
    return base64.b64encode(nonce + _xor_with_keystream(json.dumps(value, default=str).encode(), key, nonce)).decode()


def unseal(text: str, key: str) -> Any:
    """Decrypt a text that `seal` has made, and return its value."""
    sealed = base64.b64decode(text)
    return json.loads(_xor_with_keystream(sealed[_NONCE_BYTES:], key, sealed[:_NONCE_BYTES]))


def _xor_with_keystream(data: bytes, key: str, nonce: bytes) -> bytes:
    """XOR the data with SHAKE256's output for this key and nonce. Hosts have only Python's library, with no cipher."""
    stream = hashlib.shake_256(key.encode() + nonce).digest(len(data))
    return (int.from_bytes(data, "little") ^ int.from_bytes(stream, "little")).to_bytes(len(data), "little")
