"""Material laws. Each is one header in csrc/laws and one description here, listed in LAWS."""

from hpcuq.fem.materials.aortic_wall import AorticWall, Collagen, Elastin
from hpcuq.fem.materials.hgo import HGO
from hpcuq.fem.materials.law import Law
from hpcuq.fem.materials.neo_hookean import NeoHookean

_ALL: tuple[type[Law], ...] = (NeoHookean, HGO, AorticWall)
LAWS = {law.model_fields["model"].default: law for law in _ALL}

__all__ = ["HGO", "LAWS", "AorticWall", "Collagen", "Elastin", "Law", "NeoHookean"]
