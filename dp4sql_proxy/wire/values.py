"""Text on the wire: client encodings, and rows."""

from collections.abc import Sequence
from itertools import chain

import numpy as np

from dp4sql_proxy.wire.framing import UINT16, frame

# PostgreSQL's encodings under Python's names. SQL_ASCII means no conversion, and the mirror is UTF-8.
_CODECS = {
    "UTF8": "utf-8",
    "SQL_ASCII": "utf-8",
    "KOI8R": "koi8_r",
    "KOI8U": "koi8_u",
    **{f"LATIN{n}": f"latin{n}" for n in range(1, 11)},
    **{f"ISO_8859_{n}": f"iso8859_{n}" for n in range(5, 9)},
    **{f"WIN{n}": f"cp{n}" for n in (866, 874, *range(1250, 1259))},
    "EUC_CN": "gb2312",
    "EUC_JP": "euc_jp",
    "EUC_JIS_2004": "euc_jis_2004",
    "EUC_KR": "euc_kr",
    "SJIS": "cp932",
    "SHIFT_JIS_2004": "shift_jis_2004",
    "UHC": "cp949",
    "JOHAB": "johab",
    "BIG5": "big5",
    "GBK": "gbk",
    "GB18030": "gb18030",
}


def codec_of(encoding: str) -> str:
    """Python lacks EUC_TW and MULE_INTERNAL, so only their ASCII part is served."""
    return _CODECS.get(encoding, "ascii")


def data_rows(rows: Sequence[Sequence[str | None]], codec: str) -> bytes:
    """DataRow messages in text format. Arrays do the work, since a loop over cells is too slow."""
    if not rows or not rows[0]:
        return frame(b"D", UINT16.pack(0)) * len(rows)
    cells = list(chain.from_iterable(rows))
    texts = ["" if cell is None else cell for cell in cells]
    joined = "".join(texts)
    if joined.isascii():
        content, sizes = joined.encode(), np.fromiter(map(len, texts), np.int64, len(texts))
    else:
        encoded = [text.encode(codec) for text in texts]
        content, sizes = b"".join(encoded), np.fromiter(map(len, encoded), np.int64, len(texts))
    stated = sizes.astype(">i4")
    stated[[at for at in np.flatnonzero(sizes == 0).tolist() if cells[at] is None]] = -1

    # The framing of each row, as if its cells were empty: type, length, cell count, and each cell's length.
    count, width = len(rows), len(rows[0])
    framing = np.empty(
        count, [("type", "S1"), ("length", ">i4"), ("width", ">u2"), ("sizes", ">i4", (width,))]
    )
    framing["type"], framing["width"], framing["sizes"] = b"D", width, stated.reshape(count, width)
    framing["length"] = sizes.reshape(count, width).sum(axis=1) + 6 + 4 * width

    # The output alternates between a run of framing and a cell's content.
    runs = np.full((count, width, 2), 4)
    runs[:, 0, 0], runs[:, :, 1] = 11, sizes.reshape(count, width)
    is_content = np.repeat(np.tile([False, True], len(cells)), runs.ravel())
    output = np.empty(len(is_content), np.uint8)
    output[is_content] = np.frombuffer(content, np.uint8)
    output[~is_content] = framing.view(np.uint8)
    return output.tobytes()
