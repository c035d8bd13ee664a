"""The XML of a VTU file, with its arrays decoded by meshio.

meshio's walk through the file is not used: it keeps the cells of the last piece only, skips cells
of unknown types, and refuses the versions and some of the raw data that VTK writes.
"""

import lzma
import re
import zlib
from base64 import b64encode
from itertools import pairwise
from xml.etree import ElementTree

import numpy as np
from meshio._exceptions import CorruptionError, ReadError
from meshio.vtu._vtu import VtuReader, vtu_to_numpy_type

from hpcuq.arrays import Array
from hpcuq.errors import InputError

_COMPRESSORS = (None, "vtkZLibDataCompressor", "vtkLZMADataCompressor")
_DAMAGE = (ValueError, LookupError, AttributeError, OverflowError, zlib.error, lzma.LZMAError)


class Document(VtuReader):
    def __init__(self, data: bytes) -> None:
        xml, appended, self._raw = _split(data)
        try:
            self.root = ElementTree.fromstring(xml)
        except (ElementTree.ParseError, LookupError, ValueError) as error:
            raise InputError(f"the file is truncated or is not XML ({error})") from None
        if self.root.tag != "VTKFile" or self.root.get("type") != "UnstructuredGrid":
            kind = self.root.get("type", self.root.tag)
            raise InputError(f"the file holds a {kind}, not an UnstructuredGrid")
        self.header_type = self.root.get("header_type", "UInt32")
        self.byte_order = self.root.get("byte_order", "LittleEndian")
        self.compression = self.root.get("compressor") or None
        if self.compression not in _COMPRESSORS:
            raise InputError(f"{self.compression} is not supported; save with zlib or LZMA")
        offsets = {tag.get("offset", "").strip() for tag in self.root.iter()}
        cuts = [*sorted(int(offset) for offset in offsets if offset.isdecimal()), len(appended)]
        self._appended = {start: appended[start:end] for start, end in pairwise(cuts)}

    def arrays(self, parent: ElementTree.Element, group: str) -> dict[str, Array]:
        """The numeric arrays in a group, each as (tuples, components)."""
        return {
            tag.get("Name", ""): self._decode(tag)
            for tag in parent.iterfind(f"{group}/DataArray")
            if tag.get("type") in vtu_to_numpy_type
        }

    def _decode(self, tag: ElementTree.Element) -> Array:
        inline = ElementTree.Element(tag.tag, type=tag.attrib["type"])
        inline.set("format", "ascii" if tag.get("format", "ascii") == "ascii" else "binary")
        try:
            # VTK may put InformationKey elements before or after the values.
            inline.text = "".join([tag.text or "", *(child.tail or "" for child in tag)])
            if tag.get("format") == "appended":
                inline.text = self._as_base64(self._appended[int(tag.attrib["offset"])])
            return self.read_data(inline).reshape(-1, int(tag.get("NumberOfComponents") or 1))
        except (*_DAMAGE, ReadError, CorruptionError):
            raise InputError(f"the array '{tag.get('Name', 'Points')}' is damaged") from None

    def _as_base64(self, data: bytes) -> str:
        if not self._raw:
            return data.decode()
        word = vtu_to_numpy_type[self.header_type]
        word = word.newbyteorder("<" if self.byte_order == "LittleEndian" else ">")
        # The table of compressed blocks is encoded apart from the blocks.
        cut = word.itemsize * (3 + int(np.frombuffer(data, word, 1)[0])) if self.compression else 0
        return (b64encode(data[:cut]) + b64encode(data[cut:])).decode()


def _split(data: bytes) -> tuple[bytes, bytes, bool]:
    """The XML, the appended data, and whether that is raw, which XML does not allow."""
    start = re.search(rb"<AppendedData([^>]*)>\s*_", data)
    if not start:
        return data, b"", False
    end = data.rfind(b"</AppendedData>")
    if end < 0:
        raise InputError("the file is truncated: <AppendedData> is not closed")
    return data[: start.end()] + data[end:], data[start.end() : end], b"raw" in start[1]
