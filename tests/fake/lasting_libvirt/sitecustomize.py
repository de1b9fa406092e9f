"""Keeps the domains of libvirt's test driver from one process to the next, in the file that its URI names."""

import atexit
import os
import re

import libvirt

_open = libvirt.open
_connections = {}
_SHUT_OFF = '<test:runstate xmlns:test="http://libvirt.org/schemas/domain/test/1.0">5</test:runstate>'


def _save(path, connection):
    texts = [
        re.sub(r"</domain>\s*$", "</domain>" if one.isActive() else f"{_SHUT_OFF}</domain>", one.XMLDesc(3))
        for one in connection.listAllDomains()
    ]
    with open(f"{path}.{os.getpid()}", "w") as file:
        file.write(f"<node>{''.join(texts)}</node>")
    os.replace(file.name, path)


def _open_lasting(uri):
    if uri not in _connections:
        _connections[uri] = _open(uri)
        atexit.register(_save, uri.removeprefix("test://"), _connections[uri])
    return _connections[uri]


libvirt.open = _open_lasting
