from rig.core import PROBES
from rig.machine import Machine


def test_settings_that_an_upgrade_adds_are_no_change_unless_the_user_gives_them(tmp_path):
    pi = Machine(tmp_path, PROBES + "gravity.tolerance = 9")
    known = pi.node.saved.settings["v"]
    assert "gravity.attenuation" in known
    pi.node.saved.settings["v"] = {k: v for k, v in known.items() if not k.startswith("gravity.")}
    pi.run(1)
    pi.start()
    pi.close()
    assert [e.message for e in pi.events if e.kind == "config"] == ["gravity.tolerance: none → 9"]
