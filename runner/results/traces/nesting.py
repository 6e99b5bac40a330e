"""Follow how deeply a JSON text nests as it is read.

The depth needs a limit, because ijson's memory grows with its square.
"""

import numpy as np

_NOT_STRUCTURE = bytes(set(range(256)) - set(b'[]{}"'))
_AS_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")  # as signed bytes, 1 and -1


class Nesting:
    def __init__(self) -> None:
        self._depth = 0
        self._in_a_string = False
        self._backslash = b""  # if the last piece ended in one, it escapes this piece's first byte

    def deepest(self, piece: bytes) -> int:
        """Return the greatest depth within the next piece of the text."""
        text = self._backslash + piece
        if b"\\" in text:
            text = text.replace(b"\\\\", b"").replace(b'\\"', b"")
        self._backslash = b"\\" if text.endswith(b"\\") else b""
        # Dropping the pairs of quotes first leaves few parts, which keeps this fast.
        parts = text.translate(None, _NOT_STRUCTURE).replace(b'""', b"").split(b'"')
        # The parts lie outside and inside strings in turn. Only brackets outside strings count.
        brackets = b"".join(parts[1::2] if self._in_a_string else parts[::2])
        quotes = len(parts) - 1
        if quotes % 2:
            self._in_a_string = not self._in_a_string
        steps = np.frombuffer(brackets.translate(_AS_STEPS), np.int8)
        deepest = self._depth + int(steps.cumsum().max(initial=0))
        self._depth += int(steps.sum())
        return deepest
