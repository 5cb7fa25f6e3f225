"""A stream of bits, most significant first, with short codes for small integers."""

lazy from bitarray import bitarray

from reduce_cli.rdz.limits import build_corruption_error, require_valid

_MAX_UINT64 = 2**64 - 1
_WINDOW_BYTES = 18  # holds the longest Exp-Golomb code at any bit offset


def count_golomb_bits(value: int, order: int = 0) -> int:
    """Count the bits of the Exp-Golomb code of `order` for `value`."""
    return 2 * (value + (1 << order)).bit_length() - order - 1


class BitWriter:
    """Appends fields. docs/format.md defines each."""

    def __init__(self) -> None:
        self._bits = bitarray(endian="big")

    @property
    def position(self) -> int:
        return len(self._bits)

    def write_fixed(self, value: int, width: int) -> None:
        """Write the non-negative `value` in `width` bits."""
        if width:
            end = len(self._bits) + width
            self._bits.frombytes((value << (-width & 7)).to_bytes((width + 7) >> 3))
            del self._bits[end:]

    def write_flag(self, value: object) -> None:
        """Write the truth of `value` as one bit."""
        self._bits.append(bool(value))

    def write_choice(self, value: int, option_count: int) -> None:
        """Write a `value` in `range(option_count)`."""
        self.write_fixed(value, (option_count - 1).bit_length())

    def write_golomb(self, value: int, order: int = 0) -> None:
        """Write the non-negative `value` in the Exp-Golomb code of `order`."""
        self.write_fixed(value + (1 << order), count_golomb_bits(value, order))

    def write_unsigned(self, value: int) -> None:
        """Write the bit length of `value`, then the bits below its leading one."""
        length = value.bit_length()
        self.write_golomb(length, 1)
        if length > 1:
            self.write_fixed(value - (1 << (length - 1)), length - 1)

    def write_signed(self, value: int) -> None:
        """Write the magnitude of `value`, then its sign unless it is 0."""
        self.write_unsigned(abs(value))
        if value:
            self.write_flag(value < 0)

    def write_zigzag(self, value: int) -> None:
        """Write a `value` near 0 as its index in 0, -1, 1, -2, 2 and so on."""
        self.write_golomb(2 * abs(value) - (value < 0))

    def write_blob(self, data: bytes) -> None:
        """Write the length of `data`, padding to a byte boundary, and `data`."""
        self.write_unsigned(len(data))
        self._bits.fill()
        self._bits.frombytes(data)

    def append_bits(self, other: BitWriter) -> None:
        """Append what `other` holds. Its blobs stay aligned only if this stream ends on a byte boundary."""
        self._bits += other._bits

    def replace_bits(self, other: BitWriter) -> None:
        """Take over what `other` holds, which continues a copy of this stream."""
        self._bits = other._bits

    def copy(self) -> BitWriter:
        duplicate = BitWriter()
        duplicate.append_bits(self)
        return duplicate

    def to_bytes(self) -> bytes:
        return self._bits.tobytes()


class BitReader:
    """Reads from `data` the fields that `BitWriter` writes. It refuses a value above `max_value`."""

    def __init__(self, data: bytes) -> None:
        self._data, self._end = data, 8 * len(data)
        self.position = 0

    @property
    def remaining_bit_count(self) -> int:
        return self._end - self.position

    def read_fixed(self, width: int) -> int:
        start = self.position
        self.position = end = start + width
        if end > self._end:
            raise build_corruption_error("a section ends too early")
        return (int.from_bytes(self._data[start >> 3 : (end + 7) >> 3]) >> (-end & 7)) & ((1 << width) - 1)

    def peek_fixed(self, offset: int, width: int) -> int:
        """Get `width` bits from `offset` bits ahead, without advancing. Bits past the end are zeros."""
        start, end = self.position + offset, self.position + offset + width
        window = self._data[start >> 3 : (end + 7) >> 3].ljust(((end + 7) >> 3) - (start >> 3), b"\0")
        return (int.from_bytes(window) >> (-end & 7)) & ((1 << width) - 1)

    def read_flag(self) -> bool:
        return self.read_fixed(1) == 1

    def read_choice(self, option_count: int) -> int:
        value = self.read_fixed((option_count - 1).bit_length())
        require_valid(value < option_count, "a choice is out of range")
        return value

    def read_golomb(self, order: int = 0, max_value: int = _MAX_UINT64) -> int:
        start = self.position >> 3
        window_bytes = self._data[start : start + _WINDOW_BYTES]
        window_width = 8 * len(window_bytes) - (self.position & 7)
        window = int.from_bytes(window_bytes) & ((1 << window_width) - 1)
        width = 2 * (window_width - window.bit_length()) + order + 1
        if width > window_width:
            raise build_corruption_error("a section ends too early")
        self.position += width
        value = (window >> (window_width - width)) - (1 << order)
        if value > max_value:
            raise build_corruption_error("an integer is out of range")
        return value

    def read_unsigned(self, max_value: int = _MAX_UINT64) -> int:
        length = self.read_golomb(1, 64)
        value = (1 << (length - 1)) + self.read_fixed(length - 1) if length > 1 else length
        require_valid(value <= max_value, "an integer is past its limit")
        return value

    def read_signed(self, max_value: int = 2**63) -> int:
        value = self.read_unsigned(max_value)
        return -value if value and self.read_fixed(1) else value

    def read_zigzag(self, max_value: int) -> int:
        index = self.read_golomb(0, 2 * max_value)
        return -((index + 1) >> 1) if index & 1 else index >> 1

    def read_bytes(self, byte_count: int) -> bytes:
        """Skip the padding up to a byte boundary, and read `byte_count` bytes."""
        require_valid(not self.read_fixed(-self.position & 7), "padding is not zero")
        start = self.position >> 3
        require_valid(start + byte_count <= len(self._data), "a section ends too early")
        self.position += 8 * byte_count
        return self._data[start : start + byte_count]

    def read_blob(self) -> bytes:
        return self.read_bytes(self.read_unsigned())

    def read_remaining_bytes(self) -> bytes:
        return self.read_bytes(self.remaining_bit_count >> 3)

    def require_end(self) -> None:
        """Refuse the file if anything but padding is left."""
        require_valid(not self.read_remaining_bytes(), "a section has trailing bytes")
