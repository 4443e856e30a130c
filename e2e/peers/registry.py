"""A registry for npm and uv on loopback. It serves the packages in FOLDER/packages.json, which it reads each time.

It writes its port to FOLDER/port and each download to FOLDER/downloads. No download ends while FOLDER/hold exists.
"""

import base64
import gzip
import hashlib
import io
import json
import sys
import tarfile
import time
import urllib.parse
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

FOLDER = Path(sys.argv[1])
BACKEND = """import shutil
{build}
def build_wheel(directory, config_settings=None, metadata_directory=None):
    shutil.copy({wheel!r}, directory)
    return {wheel!r}
"""


def tarball(root, files):
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w") as archive:
        for name, content in files.items():
            content = content.encode() if isinstance(content, str) else content
            member = tarfile.TarInfo(f"{root}/{name}")
            member.size, member.mode = len(content), 0o755
            archive.addfile(member, io.BytesIO(content))
    return gzip.compress(data.getvalue(), mtime=0)


def manifest(package):
    return {"name": package["name"], "version": package["version"], **package.get("manifest", {})}


def python_file(package):
    """A wheel or, if the package has code to `build` it with, a source archive."""
    stem = f"{package['name']}-{package['version']}"
    metadata = f"Metadata-Version: 2.2\nName: {package['name']}\nVersion: {package['version']}\n"
    metadata += package.get("metadata", "")
    files = {
        **package.get("files", {}),
        f"{stem}.dist-info/METADATA": metadata,
        f"{stem}.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{stem}.dist-info/RECORD": "",
    }
    files[f"{stem}.dist-info/RECORD"] = "".join(f"{name},,\n" for name in files)
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        for name, content in files.items():
            archive.writestr(zipfile.ZipInfo(name), content)
    wheel = f"{stem}-py3-none-any.whl"
    if "build" not in package:
        return wheel, data.getvalue()
    source = {
        wheel: data.getvalue(),
        "PKG-INFO": metadata,
        "backend.py": BACKEND.format(build=package["build"], wheel=wheel),
        "pyproject.toml": '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n',
    }
    return f"{stem}.tar.gz", tarball(stem, source)


def file_of(package):
    if package["ecosystem"] == "pypi":
        return python_file(package)
    files = {"package.json": json.dumps(manifest(package)), **package.get("files", {})}
    return f"{package['name']}-{package['version']}.tgz", tarball("package", files)


def npm_page(origin, releases):
    """As with many mirrors, the files' origin is not the registry's own."""
    versions = {}
    for package in releases:
        name, content = file_of(package)
        integrity = "sha512-" + base64.b64encode(hashlib.sha512(content).digest()).decode()
        versions[package["version"]] = {**manifest(package), "dist": {"tarball": f"{origin}/files/{name}", "integrity": integrity}}
    latest = releases[-1]
    return json.dumps({"name": latest["name"], "dist-tags": {"latest": latest["version"]}, "versions": versions})


def python_page(releases):
    files = map(file_of, releases)
    return "".join(f'<a href="/files/{name}#sha256={hashlib.sha256(data).hexdigest()}">{name}</a>' for name, data in files)


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        packages = json.loads((FOLDER / "packages.json").read_text())
        kind, _, name = urllib.parse.unquote(self.path).strip("/").rpartition("/")
        ecosystem = "pypi" if kind == "simple" else "npm"
        releases = [package for package in packages if (package["ecosystem"], package["name"]) == (ecosystem, name)]
        files = dict(map(file_of, packages))
        if kind == "files" and name in files:
            with (FOLDER / "downloads").open("a") as downloads:
                print(name, file=downloads)
            while (FOLDER / "hold").exists():
                time.sleep(0.05)
            self.answer("application/octet-stream", files[name])
        elif not releases:
            self.send_error(404)
        elif ecosystem == "pypi":
            self.answer("text/html", python_page(releases).encode())
        else:
            self.answer("application/json", npm_page(f"http://localhost:{server.server_port}", releases).encode())

    def do_HEAD(self):
        """Says that no part of a file can be had alone."""
        self.answer("application/octet-stream", b"")

    def answer(self, kind, body):
        self.send_response(200)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Cache-Control", "no-store")
        self.end_headers()
        self.wfile.write(body)


server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
(FOLDER / "port").write_text(f"{server.server_port}\n")
server.serve_forever()
