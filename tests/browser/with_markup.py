"""``hostler``, with objects slipped past the reader, which refuses such labels as an API server does."""

import sys

from msgspec.structs import replace

from hostler.cli import main
from hostler.manifests import loading
from hostler.testing import make_node, make_pod

MARKUP = '</script><img src=x onerror="document.title=1"><b id="injected">'


def assemble(*arguments, _assemble=loading._assemble, **options):
    read = _assemble(*arguments, **options)
    node = make_node("odd", labels={"note": MARKUP, MARKUP: "key"}, taints=[f"note={MARKUP}"])
    pod = make_pod("picky", node_selector={"note": f"not {MARKUP}"})
    for obj in node, pod:  # with a UID, the embedded cluster takes it as admitted
        read.objects.append(replace(obj, metadata=replace(obj.metadata, uid=obj.name)))
    return read


if __name__ == "__main__":
    loading._assemble = assemble
    sys.exit(main(sys.argv[1:]))
