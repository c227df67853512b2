"""What a node leaves out to save memory, and that it still works without."""

import hashlib
import os
import signal
import subprocess
import sys
from pathlib import Path

from fermwatch.daemon.reloading import Loader
from rig.broker import Listener
from rig.cellar import VESSEL
from rig.core import configure
from rig.daemon import Daemon
from rig.models import od_model
from rig.secure import SecureBroker


def libraries(daemon):
    return Path(f"/proc/{daemon.process.pid}/maps").read_text()


def test_openssl_is_loaded_only_once_a_reload_asks_for_tls(tmp_path, broker, listener):
    od_model(tmp_path / "od.onnx")
    secure = SecureBroker(tmp_path / "secure")
    (tmp_path / "password").write_text(secure.add("n1", "node")[1])
    viewer = secure.add("vic", "viewer")
    with secure, Daemon(tmp_path, broker, VESSEL) as daemon:
        source = listener.wait("fermwatch/n1/fv1/info")["quantities"][0]["source"]
        assert source[-6:] == hashlib.sha256((tmp_path / "od.onnx").read_bytes()).hexdigest()[:6]
        listener.wait("fermwatch/n1/health")
        assert "/_ssl." not in libraries(daemon) and "/_hashlib." not in libraries(daemon)

        daemon.config.write_text(
            f'node = "n1"\n[mqtt]\nurl = "{secure.tls_url}"\nca_file = "{secure.ca_file}"\n'
            f'username = "n1"\npassword_file = "password"\n{VESSEL}'
        )
        with Listener(secure.port, "fermwatch/#", login=viewer) as behind_tls:
            daemon.process.send_signal(signal.SIGHUP)
            behind_tls.wait("fermwatch/n1/health", backlog=0)
        assert "/_ssl." in libraries(daemon)


def test_a_module_that_was_put_off_works_when_it_is_used():
    program = """import sys
from fermwatch.startup import importing
with importing():
    import paho.mqtt.client, urllib.request
assert "http.client" not in sys.modules
from urllib.request import Request
assert urllib.request.Request is Request and Request("http://a/b").host == "a"
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_a_reload_keeps_a_model_unless_its_file_has_changed(tmp_path):
    od_model(path := tmp_path / "od.onnx")
    config = configure(tmp_path, VESSEL.partition("\n")[2])
    loader = Loader(config, False, None, None, None)

    def model():
        return loader.load(config).wiring["v"].models[0]

    first, before = model(), path.stat()
    assert model() is first
    od_model(path, gain=2)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))  # as `cp -p` may leave it
    assert model().source != first.source
