"""SpamAssassin and Rspamd as milters, without their network tests. Each calls spam only what has one of two words."""

import shutil

from milter_nb.config.values import Address
from tests.support.processes import Scratch, eventually, free_port, listens, need_root, program

#: For the second, Rspamd only rewrites the Subject.
TAGGING, REWRITING = "nasturtium", "delphinium"

SPAMASSASSIN = f"""
dns_available no
use_bayes 0
report_safe 0
required_score 50
body FLOWER /{TAGGING}|{REWRITING}/
score FLOWER 100
"""
RSPAMD = """
options {{ filters = ""; tempdir = "{dir}"; pidfile = "{dir}/pid"; hs_cache_dir = "{dir}"; disable_monitoring = true;
  disable_hyperscan = true; url_tld = "{dir}/suffixes"; dns {{ nameserver = ["127.0.0.1:9"]; }} }}
lang_detection {{ languages_enable = ["en"]; }}
logging {{ type = "console"; level = "error"; }}
lua = "{dir}/rules.lua";
actions {{ reject = 150; rewrite_subject = 20; add_header = 6; }}
worker "rspamd_proxy" {{ bind_socket = "127.0.0.1:{port}"; count = 1; milter = yes; timeout = 60s;
  upstream "local" {{ default = yes; self_scan = yes; }} }}
"""
RSPAMD_RULE = """
rspamd_config.{name} = {{ score = {score},
  callback = function(task) return tostring(task:get_content()):find("{word}") ~= nil end }}
"""


class SpamAssassin(Scratch):
    def __init__(self):
        need_root("spamd")
        spamd, milter = program("spamd"), program("spamass-milter")
        super().__init__()
        self.address, port = Address("127.0.0.1", free_port()), free_port()
        shutil.copytree("/etc/spamassassin", self.dir / "site", ignore=shutil.ignore_patterns("*.cf", "sa-update-*"))
        (self.dir / "site/local.cf").write_text(SPAMASSASSIN)
        options = ["--local", "--nouser-config", "--username=nobody", "--max-children=1", "--syslog=stderr"]
        self.spawn(spamd, *options, f"--siteconfigpath={self.dir}/site", f"--listen=127.0.0.1:{port}")
        self.spawn(milter, "-p", f"inet:{self.address.port}@127.0.0.1", "--", "-d", "127.0.0.1", "-p", port)
        eventually(lambda: listens(port) and listens(self.address.port), 60)


class Rspamd(Scratch):
    def __init__(self):
        need_root("rspamd")
        rspamd = program("rspamd")
        super().__init__()
        self.address = Address("127.0.0.1", free_port())
        shutil.chown(self.dir, "_rspamd")
        rules = [RSPAMD_RULE.format(name=w.upper(), word=w, score=s) for w, s in ((TAGGING, 10), (REWRITING, 30))]
        (self.dir / "rules.lua").write_text("".join(rules))
        (self.dir / "suffixes").write_text("com\norg\n")
        (self.dir / "conf").write_text(RSPAMD.format(dir=self.dir, port=self.address.port))
        self.spawn(rspamd, "-f", "-u", "_rspamd", "-g", "_rspamd", "-c", self.dir / "conf")
        eventually(lambda: listens(self.address.port), 60)
