import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from psycopg import postgres
from psycopg.adapt import Transformer
from psycopg.pq import Format

from dp4sql_proxy.policy.types import array_literal
from dp4sql_proxy.wire import backend, frontend
from dp4sql_proxy.wire.framing import UINT32, Framer, MessageTooLong, ProtocolError, frame
from dp4sql_proxy.wire.values import data_rows

seeded = settings(derandomize=True, deadline=None)
names = st.binary(max_size=5).map(lambda name: name.replace(b"\0", b""))
formats = st.lists(st.integers(0, 1), max_size=3).map(tuple)
requests = st.one_of(
    st.builds(frontend.SimpleQuery, names),
    st.builds(frontend.Parse, names, names, st.lists(st.integers(0, 2**32 - 1), max_size=3).map(tuple)),
    st.builds(frontend.Bind, names, names, st.lists(st.none() | st.binary()).map(tuple), formats, formats),
    st.builds(frontend.Describe, st.just(frontend.PORTAL), names),
    st.builds(frontend.Close, st.just(frontend.STATEMENT), names),
    st.builds(frontend.Execute, names, st.integers(-(2**31), 2**31 - 1)),
)


@seeded
@given(st.lists(requests), st.integers(1, 9))
def test_requests_survive_being_cut_anywhere(sent, size):
    data, framer, received = b"".join(request.encode() for request in sent), Framer(1 << 20), []
    for start in range(0, len(data), size):
        framer.feed(data[start : start + size])
        received += map(frontend.decode_request, iter(framer.message, None))
    assert received == sent


@seeded
@given(requests, st.data())
def test_a_truncated_or_padded_request_is_a_protocol_error(request, data):
    kind, body = request.encode()[:1], request.encode()[5:]
    for damaged in (body[: data.draw(st.integers(0, len(body) - 1))], body + b"\0"):
        with pytest.raises(ProtocolError):
            frontend.decode_request(frame(kind, damaged))


def test_a_length_is_refused_before_its_body_arrives():
    framer = Framer(100)
    framer.feed(b"Q" + UINT32.pack(101))
    with pytest.raises(MessageTooLong):
        framer.message()


def test_a_message_that_is_too_long_can_be_skipped_without_being_kept():
    framer, data = Framer(100), frame(b"Q", bytes(200)) + frame(b"S")
    framer.feed(data[:50])
    assert framer.skip() == b"Q"
    framer.feed(data[50:150])
    assert len(framer) == 0
    framer.feed(data[150:])
    assert framer.message() == frame(b"S")


@seeded
@given(st.lists(st.none() | st.sampled_from(["", "a", "NULL", '"', '","', "\\", "{,}", " "]), max_size=3))
def test_a_driver_reads_an_array_back(cells):
    loader = Transformer().get_loader(postgres.types["text"].array_oid, Format.TEXT)
    assert loader.load(array_literal(cells).encode()) == cells


def test_a_run_stops_at_another_type_and_at_an_incomplete_message():
    row, framer = frame(b"D", b"xy"), Framer(100)
    framer.feed(row * 2 + frame(b"C") + row + row[:-1])
    assert [framer.run(b"D"), framer.message(), framer.run(b"D")] == [row * 2, frame(b"C"), row]


@seeded
@given(st.integers(0, 3), st.sampled_from(["utf-8", "latin1"]), st.data())
def test_rows_decode_to_what_was_framed(width, codec, data):
    cell = st.none() | st.text(st.characters(codec=codec), max_size=3)
    rows = data.draw(st.lists(st.tuples(*[cell] * width), max_size=4))
    framer = Framer(1 << 20)
    framer.feed(data_rows(rows, codec))
    decoded = map(backend.decode_data_row, iter(framer.message, None))
    assert [tuple(None if value is None else value.decode(codec) for value in row) for row in decoded] == rows


def test_a_report_keeps_any_text_within_its_field():
    fields = backend.decode_report(backend.report("ERROR", "42501", "ε\0Cforged", codec="latin1"))
    assert (fields[b"C"], fields[b"M"]) == (b"42501", rb"\u03b5\0Cforged")
