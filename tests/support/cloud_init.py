"""Debian's cloud-init as a library, which reads user-data as it would in a guest.

The package is unpacked and never installed, so none of its services can start. Only its parser and
part handlers are run: no data source, which would look for a metadata service.
"""

import fcntl
import functools
import io
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pycdlib
import yaml

from cloudprovider.image import cache_directory
from tests.support import machine

INSTANCE = {"instance_id": "i-0abc", "availability_zone": "zone-a", "region": "zone"}


@functools.cache
def _import_from_package():
    unpacked = cache_directory() / "cloud-init"
    unpacked.parent.mkdir(parents=True, exist_ok=True)
    with unpacked.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not unpacked.exists():
            machine.require("apt-get", "dpkg-deb")
            with tempfile.TemporaryDirectory(dir=unpacked.parent) as scratch:
                download = machine.online(["apt-get", "download", "cloud-init"])
                subprocess.run(download, cwd=scratch, check=True)
                (package,) = Path(scratch).glob("*.deb")
                subprocess.run(["dpkg-deb", "--extract", package, f"{scratch}/root"], check=True)
                Path(scratch, "root/usr/lib/python3/dist-packages").rename(unpacked)
    sys.path.append(str(unpacked))


def from_seed(image):
    seed, content = pycdlib.PyCdlib(), io.BytesIO()
    seed.open_fp(io.BytesIO(image))
    seed.get_file_from_iso_fp(content, rr_path="/user-data")
    return content.getvalue()


class Boot:
    """What cloud-init makes of user-data. `root` stands for the guest's file system.

    Nothing is run until `run`. Scripts can call `show`, whose arguments land in `shown`.
    """

    def __init__(self, user_data, root):
        _import_from_package()
        from cloudinit import handlers, helpers
        from cloudinit.handlers.boot_hook import BootHookPartHandler
        from cloudinit.handlers.cloud_config import CloudConfigPartHandler
        from cloudinit.handlers.jinja_template import JinjaTemplatePartHandler
        from cloudinit.handlers.shell_script import ShellScriptPartHandler
        from cloudinit.user_data import UserDataProcessor

        self.root, self.others, self._boothooks = root, {}, []
        paths = helpers.Paths({"cloud_dir": f"{root}/cloud", "run_dir": f"{root}/run"})
        paths.get_ipath = paths.get_ipath_cur
        self._write(paths.get_runpath("instance_data_sensitive"), json.dumps({"v1": INSTANCE}))
        self._scripts = Path(paths.get_ipath("scripts"))

        class KeptBoothooks(BootHookPartHandler):
            def handle_part(handler, data, ctype, filename, payload, frequency):
                if ctype not in handlers.CONTENT_SIGNALS:
                    self._boothooks.append(Path(handler._write_part(payload, filename)))

        config = CloudConfigPartHandler(paths)
        chosen = [config, ShellScriptPartHandler(paths), KeptBoothooks(paths, None)]
        chosen.append(JinjaTemplatePartHandler(paths, sub_handlers=list(chosen)))
        by_type = {kind: handler for handler in chosen for kind in handler.list_types()}

        def take(data, filename, payload, headers):
            if handler := by_type.get(kind := headers["Content-Type"]):
                handlers.run_part(handler, None, filename, payload, "once-per-instance", headers)
            else:
                self.others[kind] = payload

        handlers.walk(UserDataProcessor(paths).process(user_data), take, None)
        handlers.call_end(config, None, "once-per-instance")
        self.config = yaml.safe_load(Path(config.cloud_fn).read_text()) or {}

    @property
    def files(self):
        from cloudinit.config.cc_write_files import canonicalize_extraction, extract_contents

        def content(file):
            found = extract_contents(file["content"], canonicalize_extraction(file.get("encoding")))
            return found.decode(errors="replace") if isinstance(found, bytes) else found

        return {file["path"]: content(file) for file in self.config.get("write_files", [])}

    @property
    def scripts(self):
        """In the order in which they would run."""
        from cloudinit.util import shellify

        found = {path.name: path.read_text() for path in self._scripts.glob("*")}
        if "runcmd" in self.config:
            found["runcmd"] = shellify(self.config["runcmd"])
        return dict(sorted(found.items()))

    def run(self, **programs):
        """In cloud-init's order, with these stand-ins for programs. Not for hotnode's hooks."""
        from cloudinit.util import shellify

        show = f'printf "%s\\0" "$@" >> {self.root}/shown'
        for name, script in {"show": show, **programs}.items():
            self._write(self.root / "bin" / name, f"#!/bin/sh\n{script}\n")
        for script in self._boothooks:
            self._execute(script.read_text())
        self._execute(shellify(self.config.get("bootcmd", [])))
        for path, content in self.files.items():
            self._write(f"{self.root}{path}", self._confined(content))
        for script in self.scripts.values():
            self._execute(script)
        return self

    @property
    def shown(self):
        return (self.root / "shown").read_text().split("\0")[:-1]

    def _confined(self, text):
        return text.replace("/etc/hotnode", f"{self.root}/etc/hotnode")

    def _execute(self, script):
        self._write(file := self.root / "running", self._confined(script))
        environment = {"PATH": f"{self.root}/bin:{os.defpath}", "ROOT": str(self.root)}
        subprocess.run([file], cwd=self.root, env=environment, check=True)

    @staticmethod
    def _write(path, text):
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).write_text(text)
        Path(path).chmod(0o700)
