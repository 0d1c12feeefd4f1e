import io
import random

import pytest

from extender.kube.schema import InputError
from extender.kube.text import decode, decode_spreadsheet, open_text

HEADER = "name,cpu_milli,memory_mib,num_gpu\r\n"


@pytest.mark.parametrize("read", [decode, decode_spreadsheet])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_unicode_is_never_read_as_something_else(read, encoding):
    rng = random.Random(0)
    for letters in ["abcéü", "ab€→✓©°", "日本語ab", "ab😀\xa0", "aÉÑß½"] * 20:
        text = HEADER + "".join(rng.choices(letters, k=8)) + ",1,1,0\r\n"
        assert read(text.encode(encoding)) == text


@pytest.mark.parametrize(
    ("read", "encoding"), [(decode, "utf-8"), (decode_spreadsheet, "utf-8"), (decode_spreadsheet, "cp1252")]
)
@pytest.mark.parametrize("end", ["café,1,1,0\r\n", "café"])
def test_the_first_accent_may_come_late(read, encoding, end):
    text = HEADER + "web,1,1,0\r\n" * 500_000 + end
    assert read(text.encode(encoding)).endswith(end)


def test_a_bad_byte_is_refused_with_what_comes_before_it():
    with pytest.raises(InputError, match="not text in UTF-8 or UTF-16, after 'name: caf'"):
        decode("name: café\n".encode("cp1252"))


def test_a_log_with_colours_and_bad_bytes_is_still_utf8():
    log = io.BufferedReader(io.BytesIO(b"\x1b[31m\xff\x00\n" + "café\n".encode()))
    assert list(open_text(log, errors="replace")) == ["\x1b[31m\ufffd\x00\n", "café\n"]
