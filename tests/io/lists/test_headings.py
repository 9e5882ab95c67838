"""Titles and headers above plain lists, and enrolment lists."""

import pytest

from dellk.errors import DellkError
from dellk.io.lists.enrolments import read_enrolments
from dellk.io.lists.symbols import open_sequences
from dellk.io.lists.text import read_map, read_rows
from support import write

SEGMENTS = "UTT RECORDING START END [CHANNEL]"


def fields(text, form, rest=False):
    return [row.fields for row in read_rows(write("list", text), form, rest=rest)]


@pytest.mark.parametrize(
    ("form", "text"),
    [
        ("RECORDING PATH", "enroll audio/enroll.wav\ntest audio/test.wav\n"),
        ("RECORDING PATH", "file audio.wav\nrecording wav/file\n"),
        ("UTT SPEAKER", "enroll speaker\ntest model\n"),
        ("UTT SPEAKER", "audio speaker\naudio2 speaker\n"),
        ("UTT SPEAKER", "utt1 spk1\nutt2 spk2\n"),
        ("UTT SPEAKER", "utt spk\n"),
        ("UTT SPEAKER", "u1 ann\nutt spk\nu2 bob\n"),
        (SEGMENTS, "utt seg 0 1\nsegment recording 1 2\n"),
    ],
)
def test_a_line_that_can_be_data_is_data(form, text):
    assert fields(text, form, rest="PATH" in form) == [line.split() for line in text.splitlines()]


@pytest.mark.parametrize(
    "text",
    [
        "speaker,utterance\nann,u1\nbob,u2\n",
        "sep=;\nspeaker;utterance\nann;u1\nbob;u2\n",
        "spk_id utt_id\nann u1\nbob u2\n",
        "Speaker ID\tFile name\nann\tu1\nbob\tu2\n",
        "ID,duration,wav,spk_id\nu1,3.0,my files/1.wav,ann\nu2,2.5,,bob\n",
        "Our speakers\nutt;spk\nu1;ann\nspk;utt\nbob;u2\n",
    ],
)
def test_a_headers_names_decide_the_columns(text, monkeypatch):
    monkeypatch.setattr("logging.Logger.warning", lambda _, form, *values: said.append(form % values))
    said = []
    assert read_map(write("utt2spk", text)) == {"u1": "ann", "u2": "bob"}
    assert "for a header" in said[-1]
    assert ("duration is not used" in said[-1]) == ("duration" in text)
    assert read_enrolments("utt2spk") == {"ann": ["u1"], "bob": ["u2"]}


@pytest.mark.parametrize("separator", "\t,;")
@pytest.mark.parametrize("above", ["Our speakers\n", "Our speakers\nMay 2026\n", "Our speakers\nutt|spk\n"])
def test_a_title_of_two_words_is_no_entry_of_a_table(above, separator, caplog):
    text = f"{above}u1|ann\nu2|bob\nu3|bob\n".replace("|", separator)
    assert fields(text, "UTT SPEAKER") == [["u1", "ann"], ["u2", "bob"], ["u3", "bob"]]
    assert "line 1: taking 'Our speakers' for a title" in caplog.text
    assert len(fields(text.replace("spk", "wav"), "RECORDING PATH", rest=True)) == 3


@pytest.mark.parametrize("first", ["extra cy", "Extra bob", "U0 cy", "Extra audio/a.wav"])
def test_an_entry_that_was_typed_with_a_space_stays_in_a_table(first):
    assert fields(f"{first}\nU1\tann\nU2\tbob\n", "UTT SPEAKER")[0] == first.split()


def test_headers_of_other_lists():
    assert fields("End (s),Start (s),recording,utt\n2,1,r,u\n3,2,r,v\n", SEGMENTS)[0] == ["u", "r", "1", "2"]
    assert fields('path,id\n"a, b.wav",r\n', "RECORDING PATH", rest=True) == [["r", "a, b.wav"]]
    assert fields("gender,speaker\nf,ann\n", "SPEAKER SEX") == [["ann", "f"]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("cy\nu1 ann\nu2 bob\n", "line 1: expected UTT SPEAKER"),
        ("Cy Ann Lee\nDi bob\nEd bob\n", "line 1: expected UTT SPEAKER"),
        ("spk,utt\nann,u1,u2\n", "line 2: expected the header's 2 fields"),
        ("spk,utt\nann,u1\nbob\n", "line 3: expected UTT SPEAKER"),
        ('utt,spk\nu1,"ann\nand bob"\nu2,cy\n', "line 2: expected UTT SPEAKER"),
        ("utt,speaker,spk\nu1,ann,7\n", "both speaker and spk"),
    ],
)
def test_what_is_neither_data_nor_heading_is_refused(text, message):
    with pytest.raises(DellkError, match=message):
        read_map(write("utt2spk", text))


@pytest.mark.parametrize("reader", [read_map, read_enrolments])
def test_two_encodings_of_an_accent_do_not_make_two_speakers(reader):
    with pytest.raises(DellkError, match="encoded in two ways"):
        reader(write("utt2spk", "u1 Zo\u00eb\nu2 Zoe\u0308\n"))


def test_symbols_in_cells_are_symbols_of_their_own():
    with open_sequences(write("text", "u1,a,b,c\nu2,a b\nu3\nu4,c\n")) as table:
        assert [entry.load() for entry in table.entries] == ["a b c", "a b", "", "c"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("7 x.sph:A,y.sph:B\n8 z.sph:A\n", {"7": ["x.sph:A", "y.sph:B"], "8": ["z.sph:A"]}),
        ("7 f tel/x.sph:A\n8 m mic/z.sph:B\n", {"7": ["tel/x.sph:A"], "8": ["mic/z.sph:B"]}),
        ("id1-enroll enroll/id1-enroll.wav\n", {"id1-enroll": ["enroll/id1-enroll.wav"]}),
        ("modelid\tsegmentid\tside\n7\tx.sph\ta\n7\ty.sph\tb\n", {"7": ["x.sph:A", "y.sph:B"]}),
        ("x.wav ann\ny.wav ann\n", {"ann": ["x.wav", "y.wav"]}),
        ("x.wav x.wav\n", {"x.wav": ["x.wav"]}),
    ],
)
def test_enrolment_layouts(text, expected):
    assert read_enrolments(write("list", text)) == expected


def test_swapped_enrolment_columns_are_named_and_the_remedy_works():
    with pytest.raises(DellkError, match=r"swapped.*`model utt`"):
        read_enrolments(write("list", "ann u1\nbob u2\n"), ["u1", "u2"])
    assert read_enrolments(write("list", "model utt\nann u1\nbob u2\n"), ["u1", "u2"]) == {"ann": ["u1"], "bob": ["u2"]}
