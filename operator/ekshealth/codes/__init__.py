"""The catalogue of finding codes. A fault can only be raised with an entry, so none is without its explanation."""

from ekshealth.codes import addons, dns, identity, images, nodes
from ekshealth.codes.entry import Code

CATALOGUE: dict[str, Code] = {
    entry.name: entry
    for family in (images, identity, dns, nodes, addons)
    for entry in vars(family).values()
    if isinstance(entry, Code)
}
