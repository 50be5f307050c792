import pickle
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from servers import ADMIN_CREDENTIALS

from taxograft.core import storage_path
from taxograft.core.errors import InputError
from taxograft.core.storage_path import StoragePath


@pytest.mark.parametrize("error_type", [ZeroDivisionError, KeyboardInterrupt])
def test_failed_write_keeps_old_contents_and_publishes_nothing(storage_directory, error_type):
    existing_file = storage_directory / "existing.txt"
    existing_file.write_bytes(b"old")
    for file in (existing_file, storage_directory / "new.txt"):
        with pytest.raises(error_type), file.open_atomic_writer() as stream:
            stream.write(b"partial")
            raise error_type
    assert [entry.read_bytes() for entry in storage_directory.list_directory()] == [b"old"]


@pytest.mark.parametrize("size", [0, 12_000_000], ids=["empty", "multipart"])
def test_write_is_invisible_until_the_writer_closes(storage_directory, size):
    file, data = storage_directory / "nested" / "data.gz", b"abc" * (size // 3)
    with file.open_atomic_writer() as stream:
        stream.write(data)
        assert not file.exists()
    assert (file.read_bytes(), file.get_size()) == (data, size)


@pytest.mark.parametrize("max_copy_bytes", [1, 1000])
def test_move_replaces_the_target_on_both_sides_of_the_copy_limit(
    storage_directory, monkeypatch, max_copy_bytes
):
    monkeypatch.setattr(storage_path, "_MAX_SERVER_SIDE_COPY_BYTES", max_copy_bytes)
    source, target = storage_directory / "source", storage_directory / "target"
    source.write_bytes(b"new")
    target.write_bytes(b"old")
    source.move_to(target)
    assert (source.exists(), target.read_bytes()) == (False, b"new")


def test_s3_request_on_a_worker_is_retried_beyond_pyarrows_three_attempts(monkeypatch):
    statuses = [503, 503, 503, 200]

    class UnavailableS3(BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_response(statuses.pop(0))
            self.send_header("Content-Length", "7")
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), UnavailableS3) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        environment = ADMIN_CREDENTIALS | {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{server.server_port}",
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        for name, value in environment.items():
            monkeypatch.setenv(name, value)
        file = pickle.loads(pickle.dumps(StoragePath.from_uri("s3://bucket/file?region=us-east-1")))
        assert file.get_size() == 7
        server.shutdown()


def test_file_uri_and_local_path_name_the_same_file(tmp_path):
    (StoragePath.from_uri(tmp_path.as_uri()) / "a.txt").write_bytes(b"x")
    assert (tmp_path / "a.txt").read_bytes() == b"x"


def test_joined_path_prints_as_the_user_typed_it():
    assert str(StoragePath.from_uri("runs/one") / "report.html") == "runs/one/report.html"


def test_error_message_omits_credentials():
    with pytest.raises(InputError) as error:
        StoragePath.from_uri("nosuch://key:secret@bucket/file")
    assert "secret" not in str(error.value)
