"""A file or folder is replaced whole or not at all."""

import pytest

from rocjitsu.host import files


@pytest.mark.parametrize("make", ["touch", "mkdir"])
def test_an_interrupted_replacement_changes_nothing(tmp_path, make):
    (path := tmp_path / "old").write_text("old")
    with pytest.raises(KeyboardInterrupt), files.replacing(path) as draft:
        getattr(draft, make)()
        raise KeyboardInterrupt
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "old")


def test_a_file_with_the_longest_name_can_be_replaced(tmp_path):
    (path := tmp_path / ("x" * 255)).write_text("old")
    files.write_atomically(path, b"new")
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "new")


def test_removing_a_link_leaves_its_folder(tmp_path):
    (folder := tmp_path / "folder").mkdir()
    (folder / "file").touch()
    (tmp_path / "link").symlink_to(folder)
    files.remove(tmp_path / "link")
    assert sorted(tmp_path.rglob("*")) == [folder, folder / "file"]
