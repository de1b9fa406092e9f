"""python -m lab {image,up,down} {containers,MACHINE}, or python -m lab demo"""

import sys

from . import containers, vms
from .demo import demo


def main(verb, name=None):
    if verb == "demo":
        return demo()
    if name == "containers":
        {"image": containers.imported_image, "up": containers.create, "down": containers.destroy}[verb]()
    else:
        {"image": vms.build_images, "up": vms.create, "down": vms.destroy}[verb](name)
    return 0


try:
    sys.exit(main(*sys.argv[1:]))
except KeyboardInterrupt:
    sys.exit(130)
