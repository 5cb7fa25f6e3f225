"""s3:// inputs and outputs, against a server process on loopback."""

import itertools
import os
import subprocess
import sys
import urllib.request

import pyarrow as pa
import pytest

from reduce_cli.errors import InputError, ReduceError, UsageError
from reduce_cli.io import open_source, s3
from reduce_cli.io.inputs import open_input
from reduce_cli.io.opening import list_input_files
from reduce_cli.io.outputs import Outputs
from tests.io.support import serialize

# Moto's S3, which refuses the second part of any upload, and writes to denied.json.
SERVER = """
from moto.server import create_backend_app
from werkzeug.serving import make_server

backend = create_backend_app("s3")

def handle_request(environ, respond):
    is_denied = "partNumber=2" in environ["QUERY_STRING"] or environ["PATH_INFO"].endswith("denied.json")
    if is_denied and environ["REQUEST_METHOD"] == "PUT" and "seed" not in environ["QUERY_STRING"]:
        environ["wsgi.input"].read(int(environ.get("CONTENT_LENGTH") or -1))
        respond("403 Forbidden", [])
        return [b"<Error><Code>AccessDenied</Code></Error>"]
    return backend(environ, respond)

server = make_server("127.0.0.1", 0, handle_request, threaded=True)
print(server.port, flush=True)
server.serve_forever()
"""
COLUMNS = {"a": [1, 2], "b": ["x", "y"]}
BUCKET_NUMBERS = itertools.count()


@pytest.fixture(scope="module")
def endpoint():
    pytest.importorskip("werkzeug")
    with pytest.MonkeyPatch.context() as patch:
        for name in [
            name for name in os.environ if name.startswith("AWS_") or name.lower().endswith("_proxy")
        ]:
            patch.delenv(name)
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("AWS_REGION", "us-east-1")
        for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
            patch.setenv(name, "testing")
        for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"):
            patch.setenv(name, os.devnull)
        command = [sys.executable, "-c", SERVER]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
            try:
                url = f"http://127.0.0.1:{int(server.stdout.readline())}"
                patch.setenv("AWS_ENDPOINT_URL", url)
                yield url
            finally:
                server.kill()


@pytest.fixture
def bucket(endpoint):
    name = f"bucket-{next(BUCKET_NUMBERS)}"
    put_url(f"{endpoint}/{name}")
    return f"s3://{name}"


def put_url(url, data=None):
    request = urllib.request.Request(url, data, {"Content-Type": "application/octet-stream"}, method="PUT")
    urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request).close()


def commit_objects(contents, **options):
    with Outputs(**options) as outputs:
        for uri, data in contents.items():
            with outputs.open_output(uri).open_writer() as file:
                file.write(data)


def read_object(uri):
    with open_input(uri) as data:
        return data.read()


@pytest.mark.parametrize(
    ("file_format", "compression"),
    [("parquet", None), ("csv", None), ("csv", "gzip"), ("rdz", None), ("pipe", None)],
)
def test_every_format_round_trips(bucket, file_format, compression):
    content, uri = serialize(COLUMNS, file_format, compression), f"{bucket}/a b/table.gz"
    commit_objects({uri: content})
    source = open_source(uri)
    assert (source.read_table().to_pydict(), read_object(uri)) == (COLUMNS, content)


@pytest.mark.parametrize("suffix", ["parquet", "csv", "rdz"])
def test_prefix_is_one_table(bucket, suffix):
    uris = [f"{bucket}/table/day={day}/part.{suffix}" for day in (9, 10)]
    commit_objects(
        dict.fromkeys([*uris, f"{uris[0]}.json", f"{bucket}/table2/a.{suffix}"], serialize(COLUMNS, suffix))
    )
    assert list_input_files(f"{bucket}/table/") == uris
    assert open_source(f"{bucket}/table").read_table()["day"].to_pylist() == [9, 9, 10, 10]


def test_commands_read_and_write_uris(bucket, reduce):
    commit_objects({f"{bucket}/in/{part}.csv": serialize(COLUMNS, "csv") for part in (1, 2)})
    reduce("encode", f"{bucket}/in", "-o", f"{bucket}/out.rdz")
    assert s3.list_objects(bucket).keys() == {"in/1.csv", "in/2.csv", "out.rdz", "out.rdz.json"}
    assert reduce("decode", f"{bucket}/out.rdz", "--format", "csv").stdout.count(b"\n") == 5


def test_delta_table(bucket, tmp_path):
    deltalake = pytest.importorskip("deltalake")
    deltalake.write_deltalake(tmp_path, pa.table(COLUMNS))
    deltalake.DeltaTable(tmp_path).delete("a = 1")
    paths = [path for path in tmp_path.rglob("*") if path.is_file()]
    commit_objects({f"{bucket}/delta/{path.relative_to(tmp_path)}": path.read_bytes() for path in paths})
    assert open_source(f"{bucket}/delta").read_table().to_pydict() == {"a": [2], "b": ["y"]}


def test_object_is_replaced_only_with_overwrite_and_never_as_an_input(bucket):
    uri = f"{bucket}/in/table.csv"
    commit_objects({uri: b"old"})
    with pytest.raises(UsageError, match="--overwrite"):
        commit_objects({uri: b"new"})
    for input_path in (uri, f"{bucket}/in", bucket):
        with pytest.raises(UsageError, match="is an input"):
            commit_objects({uri: b"new"}, input_paths=[input_path], overwrite=True)
    assert read_object(uri) == b"old"
    commit_objects({uri: b"new"}, overwrite=True)
    assert read_object(uri) == b"new"


def test_object_that_appears_during_the_run_is_not_replaced(bucket):
    with pytest.raises(UsageError, match="--overwrite"), Outputs() as outputs:
        outputs.open_output(f"{bucket}/out")
        commit_objects({f"{bucket}/out": b"first"})
    assert read_object(f"{bucket}/out") == b"first"


def test_failed_run_leaves_no_object(bucket):
    with pytest.raises(InputError), Outputs() as outputs:
        outputs.open_output(f"{bucket}/out").file.write(b"part")
        raise InputError("late")
    assert not s3.list_objects(bucket)


def test_failed_upload_leaves_the_older_objects(bucket):
    commit_objects({f"{bucket}/out": b"old", f"{bucket}/out.json": b"{}"})
    with pytest.raises(ReduceError, match="Cannot write .*ACCESS_DENIED"):
        commit_objects({f"{bucket}/out": bytes(12 << 20), f"{bucket}/out.json": b"{ }"}, overwrite=True)
    assert s3.list_objects(bucket) == {"out": 3, "out.json": 2}


def test_older_report_does_not_outlive_its_artifact(bucket, endpoint):
    put_url(f"{endpoint}/{bucket.removeprefix(s3.SCHEME)}/denied.json?seed", b"{}")
    with pytest.raises(ReduceError, match="Cannot write .*denied.json"):
        commit_objects({f"{bucket}/denied": b"new", f"{bucket}/denied.json": b"{ }"}, overwrite=True)
    assert s3.list_objects(bucket) == {"denied": 3}


def test_object_that_changes_after_opening_is_refused(bucket):
    uri = f"{bucket}/table.parquet"
    commit_objects({uri: serialize({"a": [1]}, "parquet")})
    source = open_source(uri)
    commit_objects({uri: serialize({"a": [2]}, "parquet")}, overwrite=True)
    with pytest.raises(InputError, match="changed while"):
        source.read_table()


def test_missing_object_and_bucket_are_named(bucket):
    with pytest.raises(UsageError, match="no such object"):
        open_source(f"{bucket}/absent.csv")
    with pytest.raises(ReduceError, match="'absent' does not exist"), Outputs() as outputs:
        outputs.open_output("s3://absent/out.rdz")
