from __future__ import annotations

import json

from ..._domain import create
from ..._domain.document import Document
from ..._domain.origin import DISKS, XML, qcow2_of, xml_digest
from ..._errors import RtError
from ..._machine.host import Host
from ..model import Context, Record, Setting, domain_name
from .domain_access import require

# The record's key for a domain that we have defined, and not yet started.
UNSTARTED = "(unstarted)"


def check_image(host: Host, setting: Setting, record: Record) -> None:
    """Refuse to create a domain from an image that is missing, or whose disk would not fit or would replace a file."""
    name, source = domain_name(setting.target), setting.options["source"]
    if not source.get("image"):
        return
    if not host.exists(source["image"]):
        if host.in_container:
            return
        raise RtError(
            f"rt_domains[{name}].image={source['image']!r}: the hypervisor has no such file. Put it there first."
        )
    for path in create.disk_paths(name):
        if host.exists(path) and DISKS not in record.keys:
            raise RtError(
                f"rt_domains[{name}].image: {path} exists, and is never overwritten. Move it, or use it through xml."
            )
    if not host.exists(create.disk_paths(name)[0]):
        # qemu-img may be yet to be installed. `make_disk` then checks an image of another format.
        has_tool = host.which("qemu-img")
        size = create.size_kib(host, source["image"]) if has_tool else qcow2_of(host, source["image"])[0]
        create.check_disk_size(name, source, image_kib=size)
    host.require_room(create.IMAGES, create.needed_kib(host, source))


def create_domain(context: Context, setting: Setting, record: Record) -> None:
    """Define a new domain without starting it. From an image, first make its disk and its cloud-init seed."""
    host, name, source = context.host, domain_name(setting.target), setting.options["source"]
    texts = json.loads(context.attachments[setting.target])
    record.forget([key for key in record.keys if key != DISKS])
    record.remember({UNSTARTED: (None, True)})
    if "xml" in texts:
        record.remember({XML: (None, xml_digest(texts["xml"]))})
        require(context).define(Document(texts["xml"]))
        return
    record.remember({DISKS: (None, True)})
    disk, seed = create.disk_paths(name)
    if not host.exists(disk):
        create.make_disk(host, disk, name=name, source=source)
    if not host.exists(seed):
        create.make_seed(host, seed, name=name, texts=texts)
    keeps = setting.options.get("keeps_tsc_adjust", False)
    require(context).define(create.describe(host, context.uri, name=name, source=source, keeps_tsc_adjust=keeps))
