"""Tests reading and writing vector files against a reference encoder of each format."""

import bz2
import gzip
import pickle
import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from samples import write_input_file

import kw2v

WORDS = ["France", "france", "café", *(f"w{index}" for index in range(200))]
MATRIX = np.random.default_rng(0).normal(size=(len(WORDS), 4)).astype(np.float32)
VECTORS = kw2v.WordVectors(WORDS, MATRIX)


def encode_vector_file(binary, has_header, record_terminator=b"\n"):
    content = b"%d 4\n" % len(WORDS) if has_header else b""
    for word, row in zip(WORDS, MATRIX, strict=True):
        values = struct.pack("<4f", *row) if binary else " ".join(map(str, row)).encode()
        content += word.encode() + b" " + values + record_terminator
    return content


@pytest.mark.parametrize("filename", ["v.txt", "v.vec.gz", "v.bin", "v.bin.bz2", "v.glove"])
def test_files_match_a_reference_encoder(filename, tmp_path):
    binary = ".bin" in filename
    has_header = "glove" not in filename
    path = tmp_path / filename
    open_file = {".gz": gzip.open, ".bz2": bz2.open}.get(path.suffix, open)
    expected_content = encode_vector_file(binary, has_header)
    VECTORS.save_word2vec_format(path, binary=binary, write_header=has_header)
    with open_file(path, "rb") as file:
        assert file.read() == expected_content
    with open_file(path, "wb") as file:  # gensim ends a binary record without a newline.
        file.write(encode_vector_file(binary, has_header, b"" if binary else b"\n"))
    assert kw2v.load(path).words == WORDS
    np.testing.assert_array_equal(kw2v.load(path).matrix, MATRIX)
    np.testing.assert_array_equal(kw2v.load(path, limit=7).matrix, MATRIX[:7])


@given(
    st.lists(
        st.text(st.characters(exclude_categories=["Cs"], exclude_characters=" \t\n\v\f\r"), min_size=1, max_size=5),
        min_size=3,
        max_size=3,
        unique=True,
    ),
    arrays(np.float32, (3, 2), elements=st.floats(width=32, allow_nan=False, allow_infinity=False)),
    st.sampled_from(["any.txt", "any.bin"]),
)
def test_any_words_and_values_round_trip(tmp_path_factory, words, matrix, filename):
    path = tmp_path_factory.getbasetemp() / filename
    kw2v.export(kw2v.WordVectors(words, matrix), path, overwrite=True)
    assert kw2v.load(path).words == words
    np.testing.assert_array_equal(kw2v.load(path).matrix, matrix)


def test_trailing_spaces_crlf_and_words_with_spaces_load(tmp_path):
    (tmp_path / "a.vec").write_bytes(b"2 2\r\nthe 1 2 \r\n. . . -3e-1 +4 \r\n\r\n")
    expected = {"the": [1, 2], ". . .": [pytest.approx(-0.3), 4]}
    assert kw2v.load(tmp_path / "a.vec").to_frame().T.to_dict("list") == expected


def test_projector_files_contain_the_matrix_and_the_words(tmp_path):
    kw2v.export(VECTORS, tmp_path / "v.bin")
    kw2v.export(tmp_path / "v.bin", tmp_path / "projector", "projector")
    np.testing.assert_array_equal(np.loadtxt(tmp_path / "projector/vectors.tsv", np.float32, delimiter="\t"), MATRIX)
    assert (tmp_path / "projector/metadata.tsv").read_text("utf-8").splitlines() == WORDS


def test_every_projector_label_is_visible_and_unique(tmp_path):
    words = ["tea", "\xa0", "\u2003\u3000", "\ufeff", "", "U+00A0", "a\tb"]
    kw2v.export(kw2v.WordVectors(words, MATRIX[:7]), tmp_path / "projector", "projector")
    labels = (tmp_path / "projector/metadata.tsv").read_text("utf-8").splitlines()
    assert labels == ["tea", "U+00A0_", "U+2003U+3000", "U+FEFF", "_", "U+00A0", "a_b"]


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        (b"", "line 1"),
        (b"3 2\na 1 2\nb 3 4\n", "ends after word 2"),
        (b"2 2\na 1 2\nb 3\n", "line 3: expected 2 numbers, got 1"),
        (b"a 1 2\nb 3 4 5\n", "line 2: expected 2 numbers, got 3"),
        (b"a 1 2\nb 3 x\n", "line 2: expected a finite number, got 'x'"),
        (b"a 1 2\nb nan 4\n", "line 2: expected a finite number, got 'nan'"),
        (b"2 2\na " + bytes(8) + b"\nb " + bytes(5), "ends after word 1, but line 1 declares 2"),
        (b"2 2\na " + bytes(8) + b"\nb " + struct.pack("<2f", 1, np.nan), "word 2: its vector is not finite"),
        (b"word,d1,d2\na,1.5,2.5\nb,3.5,inf\n", "word 2: its vector is not finite"),
        (b"0 300\n", "no vectors"),
        (b"50 3 4 5 2 2166136261 < >\n0 0.1 0.2 0.3\n", "line 1"),
        (b"99999999999999 300\n", "declares 99,999,999,999,999 words"),
        (b"5 99999999999\n", "line 1"),
        (b"2000000000 9000\na " + bytes(36000), "ends after word 1"),
        (gzip.compress(b"a 1 2\n" * 999)[:-9], "Cannot read"),
        (pickle.dumps({"a": [1, 2]}, protocol=4), "pickle"),
        (b"0.1,0.5,1.5\n0.2,2.5,3.5\n", "only numbers"),
    ],
    ids=range(17),
)
def test_a_malformed_file_is_rejected_with_the_location(content, expected_message, cli, tmp_path):
    (tmp_path / "bad.vec").write_bytes(content)
    cli("similar", "bad.vec", "a").assert_error("bad.vec", expected_message)


@pytest.mark.parametrize(
    "content",
    [
        'word,0,1,2\nmars,0.1234,2.5,-1\n"apollo 13",0.5555,1,2\n',
        ",Word,V1,V2,V3\n0,mars,0.1234,2.5,-1\n1,apollo 13,0.5555,1,2\n",
        "mars,0.1234,2.5,-1\napollo 13,0.5555,1,2\n",
        '"V1" "V2" "V3"\n"mars" 0.1234 2.5 -1\n"apollo 13" 0.5555 1 2\n',
        "2 3\nmars 0.1234 2.5 -1\napollo 13 0.5555 1 2\n",
        "mars\t0.1234 2.5 -1\napollo 13\t0.5555 1 2\n",
    ],
    ids=range(6),
)
def test_tables_of_vectors_load(content, tmp_path):
    vectors = kw2v.load(write_input_file(tmp_path, content, "v.txt"))
    assert vectors.words == ["mars", "apollo 13"]
    np.testing.assert_allclose(vectors.matrix, [[0.1234, 2.5, -1], [0.5555, 1, 2]])


@pytest.mark.parametrize(
    "content", [",word,d1,d2\n0,007,0.5,1.5\n1,1002,2.5,3.5\n", "word,d1,d2\n007,0.5,1.5\n1002,2.5,3.5\n"]
)
def test_numeric_ids_in_a_table_keep_their_digits(content, tmp_path):
    vectors = kw2v.load(write_input_file(tmp_path, content))
    assert vectors.to_frame().T.to_dict("list") == {"007": [0.5, 1.5], "1002": [2.5, 3.5]}


@pytest.mark.parametrize("content", ["apollo 13 0.1234 2.5\nmars 0.5 1\n", "apollo 13\t0.1234 2.5\nmars\t0.5 1\n"])
def test_the_first_word_of_a_file_without_a_header_may_end_in_a_number(content, tmp_path):
    vectors = kw2v.load(write_input_file(tmp_path, content, "v.txt"))
    assert (vectors.words, vectors.dim) == (["apollo 13", "mars"], 2)


def test_a_word_truncated_inside_a_character_loads_with_a_warning(tmp_path):
    (tmp_path / "v.txt").write_bytes(b"2 2\ntea 1 2\ncaf\xc3 3 4\n")
    with pytest.warns(UserWarning, match="word 2 has invalid bytes"):
        assert kw2v.load(tmp_path / "v.txt").words == ["tea", "caf\ufffd"]


def test_a_non_utf8_file_requires_the_encoding_option(cli, tmp_path):
    (tmp_path / "v.txt").write_bytes("2 2\nмир 1 2\nдом 3 4\n".encode("cp1251"))
    cli("similar", "v.txt", "мир").assert_error("not UTF-8", "--encoding")
    assert cli("similar", "v.txt", "мир", "--encoding", "cp1251").stdout.startswith("дом")
