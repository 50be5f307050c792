import uuid

import pytest

from taxograft.core.storage_path import StoragePath


@pytest.fixture(params=["local", "s3"])
def storage_directory(request, tmp_path):
    """An empty directory, on the local disk and on S3."""
    if request.param == "local":
        return StoragePath.from_uri(tmp_path)
    request.getfixturevalue("s3_environment")
    return StoragePath.from_uri(f"s3://shared/{uuid.uuid4().hex}")
