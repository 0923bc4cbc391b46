"""Debian's bogofilter, and Rspamd's Bayes classifier alone, each with its default settings."""

import http.client
import subprocess

from milter_nb.config.values import Address
from tests.support.processes import Scratch, eventually, free_port, listens, program
from tests.support.site import Site

RSPAMD = """
options {{ filters = ""; tempdir = "{dir}"; pidfile = "{dir}/pid"; hs_cache_dir = "{dir}"; disable_monitoring = true;
  url_tld = "/usr/share/rspamd/effective_tld_names.dat"; words_decay = 600; allow_raw_input = true;
  classify_headers = ["User-Agent", "X-Mailer", "Content-Type", "X-MimeOLE"]; task_timeout = 60s;
  dns {{ nameserver = ["127.0.0.1:{dns}"]; }} }}
logging {{ type = "console"; level = "error"; }}
lua = "{dir}/empty.lua";
redis {{ servers = "127.0.0.1:{redis}"; timeout = 30s; }}
actions {{ reject = 150; add_header = 3; }}
group "statistics" {{ symbols {{ "BAYES_SPAM" {{ weight = 5.1; }} "BAYES_HAM" {{ weight = -3.0; }} }} }}
classifier "bayes" {{ tokenizer {{ name = "osb"; }} cache {{ }} new_schema = true; min_tokens = 11;
  backend = "redis"; min_learns = 1;
  statfile {{ symbol = "BAYES_HAM"; spam = false; }} statfile {{ symbol = "BAYES_SPAM"; spam = true; }} }}
worker "controller" {{ bind_socket = "127.0.0.1:{web}"; count = 1; secure_ip = "127.0.0.1"; }}
worker "rspamd_proxy" {{ bind_socket = "127.0.0.1:{milter}"; count = 2; milter = yes; timeout = 120s;
  upstream "local" {{ default = yes; self_scan = yes; }} }}
"""


class Bogofilter(Scratch):
    CUTOFF = 0.99
    folder = Site.folder

    def run(self, flag, folder):
        names = "".join(f"{path}\n" for path in sorted(folder.iterdir()))
        command = [program("bogofilter"), "-C", "-d", self.dir, flag, "-b"]
        return subprocess.run(command, input=names, capture_output=True, text=True, errors="replace").stdout

    def learn(self, spam, ham):
        self.run("-s", self.folder(spam))
        self.run("-n", self.folder(ham))

    def scores(self, messages):
        folder = self.folder(messages)
        found = dict(reversed([line.rsplit(" ", 1) for line in self.run("-TT", folder).splitlines()]))
        return [float(found.get(str(path), 0.5)) for path in sorted(folder.iterdir())]


class Rspamd(Scratch):
    def __init__(self):
        super().__init__()
        self.dir.chmod(0o777)
        ports = {name: free_port() for name in ("redis", "web", "milter", "dns")}
        self.web, self.address = ports["web"], Address("127.0.0.1", ports["milter"])
        (self.dir / "empty.lua").write_text("")
        (self.dir / "conf").write_text(RSPAMD.format(dir=self.dir, **ports))
        self.spawn(
            program("redis-server"), "--bind", "127.0.0.1", "--port", ports["redis"], "--save", "", "--dir", self.dir
        )
        eventually(lambda: listens(ports["redis"]))
        self.spawn(program("rspamd"), "-f", "-u", "_rspamd", "-g", "_rspamd", "-c", self.dir / "conf")
        eventually(lambda: listens(self.web), 60)

    def learn(self, spam, ham):
        for path, messages in (("/learnspam", spam), ("/learnham", ham)):
            for raw in messages:
                link = http.client.HTTPConnection("127.0.0.1", self.web, timeout=120)
                link.request("POST", path, raw)
                link.getresponse().read()
                link.close()
