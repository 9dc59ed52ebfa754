"""The table of a video's packets, and the checksums that are made from it."""

import hashlib
import zlib
from array import array
from collections.abc import Iterable, Iterator
from typing import Any

import av
import numpy as np
from numpy.typing import NDArray

from sweeper.data.index import SAMPLED_MARK
from sweeper.data.media.stopping import stop_if_asked

# A row for each packet, in the file's order. One that is not `shown` is only decoded from, as
# after a cut without re-encoding.
PACKET = np.dtype([(name, "<i8") for name in ("pts", "dts", "position", "size", "key", "shown")])
Packets = NDArray[np.void]
UNKNOWN = -(2**63)  # a timestamp or position that the file does not give

WHOLE_UP_TO_BYTES = 2**20
_SAMPLED_PACKETS = 16


class PacketScan:
    """Fills the table, and takes the CRC of each packet, as they are read."""

    def __init__(self) -> None:
        self._rows, self._crcs = array("q"), array("I")

    def passing(self, packets: Iterable["av.Packet[Any]"]) -> Iterator["av.Packet[Any]"]:
        """Note the packets, and pass them on."""
        for packet in packets:
            stop_if_asked()
            if packet.size:
                self._rows.extend(row_of(packet))
                self._crcs.append(zlib.crc32(memoryview(packet)))
            yield packet

    @property
    def packets(self) -> Packets:
        return np.frombuffer(self._rows, PACKET)

    @property
    def crcs(self) -> NDArray[np.uint32]:
        return np.frombuffer(self._crcs, np.uint32)

    def whole_checksum(self) -> str:
        """A checksum of every byte of every packet."""
        return f"{zlib.crc32(self.crcs.astype('<u4').tobytes()):08x}"


def row_of(packet: "av.Packet[Any]") -> tuple[int, ...]:
    """A packet's row in the table."""
    places = [UNKNOWN if it is None else it for it in (packet.pts, packet.dts, packet.pos)]
    return *places, packet.size, packet.is_keyframe, not packet.is_discard


def sampled(packets: Packets) -> NDArray[np.int64]:
    """The rows whose content the checksum covers. That is all if they are small together, or if
    the codec gives every frame one size, so that the sizes would not show an edit."""
    sizes = packets["size"]
    if sizes.sum() <= WHOLE_UP_TO_BYTES or sizes.min() == sizes.max():
        return np.arange(len(packets))
    return np.unique(np.arange(_SAMPLED_PACKETS) * (len(packets) - 1) // (_SAMPLED_PACKETS - 1))


def sampled_checksum(packets: Packets, crcs: Iterable[int]) -> str:
    """A checksum of every packet's size and the `sampled` ones' CRCs, alike in any container."""
    content = packets["size"].tobytes() + np.fromiter(crcs, "<u4").tobytes()
    return SAMPLED_MARK + hashlib.sha256(content).hexdigest()[:16]
