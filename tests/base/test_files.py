import pytest
from hypothesis import given
from hypothesis import strategies as st

from ferry import FerryError
from ferry.base.files import atomic_path, format_header, hash_path, hash_value, require_format, write_text
from ferry.base.randomness import stream


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    def write_half():
        with atomic_path(tmp_path / "file") as partial:
            partial.write_text("ne")
            raise KeyboardInterrupt

    write_text(tmp_path / "file", "old")
    with pytest.raises(KeyboardInterrupt):
        write_half()
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("file", "old")]


def test_a_folders_hash_follows_its_contents_but_not_hidden_files(tmp_path):
    write_text(tmp_path / "inner/file", "one")
    before = hash_path(tmp_path)
    write_text(tmp_path / ".DS_Store", "from a file browser")
    assert hash_path(tmp_path) == before
    write_text(tmp_path / "inner/file", "two")
    assert hash_path(tmp_path) != before


@given(st.dictionaries(st.text(), st.integers()))
def test_key_order_does_not_change_a_hash(value):
    assert hash_value(value) == hash_value(dict(reversed(value.items())))


def test_newer_formats_and_other_kinds_are_refused(tmp_path):
    with pytest.raises(FerryError, match="version 2, and this ferry reads up to 1"):
        require_format(tmp_path, format_header("policy", 2), "policy", 1)
    with pytest.raises(FerryError, match="not a ferry policy"):
        require_format(tmp_path, format_header("dataset", 1), "policy", 1)


def test_streams_repeat_and_differ_by_seed_and_purpose():
    assert stream(1, "a").random() == stream(1, "a").random()
    assert len({stream(seed, purpose).random() for seed in (0, 1) for purpose in "ab"}) == 4
