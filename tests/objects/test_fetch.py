import http.server
import io
import tarfile
import threading

import pytest
import trimesh

from tests.commands import monty_sim

pytestmark = pytest.mark.slow

MESH = trimesh.creation.box([0.05] * 3).export(file_type="obj").encode()


def archive(*names):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w:gz") as tar:
        for name in names:
            entry = tarfile.TarInfo(name)
            entry.size = len(MESH)
            tar.addfile(entry, io.BytesIO(MESH))
    return buffer.getvalue()


GOOD = archive("ycb/brick/textured.obj", "ycb/mug/textured.obj")
FILES = {"/good": GOOD, "/cut": GOOD, "/text": b"<html>", "/escape": archive("ycb/a/textured.obj", "../../../out.obj")}


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        if self.path not in FILES:
            return self.send_error(404)
        self.send_response(200)
        self.send_header("Content-Length", str(len(FILES[self.path])))
        self.end_headers()
        self.wfile.write(FILES[self.path][: 100 if self.path == "/cut" else None])


@pytest.fixture
def fetch(tmp_path):
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        variables = {"MONTY_DATA": str(tmp_path), "no_proxy": "127.0.0.1"}
        address = f"http://127.0.0.1:{server.server_port}"
        yield lambda path, *more, **options: monty_sim("fetch", "--url", address + path, *more, **options | variables)
        server.shutdown()


def test_fetched_objects_are_found_with_no_flag(fetch, tmp_path):
    assert "Added 2 objects" in fetch("/good").stdout
    (mine := tmp_path / "mujoco/objects/ycb/mug/textured.obj").write_bytes(MESH + b"# mine")
    assert "Added 0 objects" in fetch("/good").stdout and mine.read_bytes().endswith(b"# mine")
    assert "Objects in folders: brick, mug" in monty_sim("list", MONTY_DATA=str(tmp_path)).stdout
    run = "run", "data_collection", "objects=brick", "collection.torch=false"
    assert "1 episodes, 0 failed" in monty_sim(*run, cwd=tmp_path, MONTY_DATA=str(tmp_path)).stdout


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["/cut"], "cannot download"),
        (["/none"], "404"),
        (["/text"], "no tar archive"),
        (["/escape"], "outside its folder"),
        (["/good", "--sha256", "0" * 64], "does not match"),
    ],
)
def test_a_bad_download_leaves_nothing(fetch, tmp_path, arguments, cause):
    assert cause in fetch(*arguments, status=2).stderr
    assert not [path for path in tmp_path.rglob("*") if path.is_file() and path.suffix != ".lock"]
