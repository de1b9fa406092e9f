"""A Kubernetes node with no cluster: conda-forge's kubelet, laid out as by kubeadm, with static pods from busybox."""

import hashlib
import io
import json
import shutil
import sys
import tarfile

from .places import run

KUBELET = "kubernetes-node=1.34.3"
PACKAGES = "containerd runc busybox-static"
IMAGE = "localhost/lab:1"
FILES = {
    "usr/lib/systemd/system/kubelet.service": "[Unit]\nAfter=containerd.service\n"
    "[Service]\nExecStart=/usr/bin/kubelet\nRestart=always\nStartLimitInterval=0\nRestartSec=10\n"
    "[Install]\nWantedBy=multi-user.target\n",
    "usr/lib/systemd/system/kubelet.service.d/10-kubeadm.conf": "[Service]\n"
    'Environment="KUBELET_CONFIG_ARGS=--config=/var/lib/kubelet/config.yaml"\n'
    "EnvironmentFile=-/var/lib/kubelet/kubeadm-flags.env\nEnvironmentFile=-/etc/default/kubelet\n"
    "ExecStart=\nExecStart=/usr/bin/kubelet $KUBELET_CONFIG_ARGS $KUBELET_KUBEADM_ARGS $KUBELET_EXTRA_ARGS\n",
    "var/lib/kubelet/kubeadm-flags.env": 'KUBELET_KUBEADM_ARGS="--node-ip=10.0.2.15"\n',
    # With no API server, there is nobody to ask about a request.
    "var/lib/kubelet/config.yaml": """apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication: {webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
address: 127.0.0.1
cgroupDriver: systemd
staticPodPath: /etc/kubernetes/manifests
""",
    "etc/containerd/config.toml": f"""version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{IMAGE}"
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
options = {{SystemdCgroup = true}}
""",
    "etc/fstab": "LABEL=root / ext4 defaults,noatime 0 0\n",
}
SCRIPT = "mkdir -p /etc/kubernetes/manifests; systemctl enable kubelet\n"
# The image's own command stands in for Kubernetes' pause program: it has that name, and never runs.
_PAUSE = "trap exit TERM; printf pause > /proc/self/comm; mkfifo /dev/never; read -r _ < /dev/never"


def _archive(entries):
    """Return a tar archive of these files. A text stands for a link to that name."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, content in entries.items():
            entry = tarfile.TarInfo(name)
            entry.mode = 0o755
            if isinstance(content, str):
                entry.type, entry.linkname, content = tarfile.SYMTYPE, content, b""
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return buffer.getvalue()


def _image(busybox):
    """Return an image with only busybox, as `docker save` would write it."""
    commands = ("sh", "cat", "grep", "mkfifo", "sleep", "taskset", "timeout", "mv", "ls", "usleep")
    layer = _archive({"bin/busybox": busybox, **{f"bin/{name}": "busybox" for name in commands}})
    config = {
        **{"architecture": "amd64", "os": "linux", "config": {"Cmd": ["/bin/sh", "-c", _PAUSE], "Env": ["PATH=/bin"]}},
        "rootfs": {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(layer).hexdigest()}"]},
    }
    manifest = [{"Config": "config.json", "RepoTags": [IMAGE], "Layers": ["layer.tar"]}]
    documents = {"config.json": json.dumps(config).encode(), "manifest.json": json.dumps(manifest).encode()}
    return _archive({**documents, "layer.tar": layer})


def add_programs(root, work):
    """Put the kubelet, and the pods' image, into a root file system."""
    if not shutil.which("micromamba"):
        sys.exit("The node's image needs micromamba on root's path, to get the kubelet from conda-forge.")
    run("micromamba", "create", "--quiet", "--yes", "--no-deps", "-p", work / "conda", "-c", "conda-forge", KUBELET)
    shutil.copy(work / "conda/bin/kubelet", root / "usr/bin")
    (root / "srv/lab-image.tar").write_bytes(_image((root / "bin/busybox").read_bytes()))
