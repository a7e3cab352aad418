import random

import pytest

from toolweir.store.files import FolderFiles
from toolweir.store.s3 import S3Files


@pytest.fixture(params=["folder", "s3"])
def files(request, tmp_path):
    if request.param == "s3":
        return S3Files(request.getfixturevalue("aws_resources")["bucket"])
    return FolderFiles(tmp_path / "files")


def test_the_last_upload_is_what_comes_back(files, tmp_path):
    source, target = tmp_path / "source", tmp_path / "target"
    # The second is large enough to travel in parts.
    for content in (b"", random.Random(0).randbytes(9 * 2**20)):
        source.write_bytes(content)
        files.upload("index/snapshot 1", source)
        files.download("index/snapshot 1", target)
        assert target.read_bytes() == content


def test_a_deleted_file_is_not_found_and_may_be_deleted_again(files, tmp_path):
    (tmp_path / "source").write_bytes(b"content")
    files.upload("name", tmp_path / "source")
    files.delete("name")
    files.delete("name")
    with pytest.raises(FileNotFoundError):
        files.download("name", tmp_path / "target")
    assert not (tmp_path / "target").exists()
