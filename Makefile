PYTHON ?= python3
BIN := .venv/bin
PREFIX ?= /opt/milter-nb
# pymilter is compiled from source, which is not valid in C23, the default from GCC 15 on.
export CFLAGS := -O2 $(CFLAGS) -std=gnu17

.PHONY: demo test lint bench starter lock install uninstall servers

demo: .venv/.product
	@$(BIN)/python -m milter_nb.demo

test: .venv/.tools servers
	$(BIN)/pytest -n 3

lint: .venv/.tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict
	$(BIN)/mypy --strict scripts/install-sieve
	$(BIN)/lint-imports --no-logo

# make bench CORPORA=folder [ONLY="speed accuracy"]; see docs/benchmarks.md
bench: .venv/.tools servers
	@scripts/packages bench
	$(BIN)/python -m compileall -q milter_nb
	$(BIN)/python -m bench $(CORPORA) $(ONLY)

# make starter INDEX=file; see docs/starter.md
starter: .venv/.product
	$(BIN)/python -m milter_nb.starter milter_nb/modelfile/starter.counts --index $(INDEX) --ham starter/written

# make lock [UPGRADE=--upgrade]; run the tests afterwards, since they are what vouches for these versions.
lock: .venv/.tools
	$(BIN)/uv pip compile -q pyproject.toml --extra postgres -o requirements.lock $(UPGRADE) --generate-hashes \
		--no-emit-package pip --universal --python-version 3.11 --fork-strategy fewest --custom-compile-command "make lock"

# The system's own Python, because the services cannot see into home folders.
install:
	@[ "$$(id -u)" = 0 ] || { echo "Run this as root: sudo make install" >&2; exit 1; }
	@scripts/packages build
	umask 022 && /usr/bin/python3 -m venv $(PREFIX) && $(PREFIX)/bin/pip install -q --no-deps -r requirements.lock
	umask 022 && $(PREFIX)/bin/pip install -q --no-deps .
	ln -sf $(PREFIX)/bin/milter-nb /usr/local/bin/milter-nb
	install -D -m 644 -t /etc/systemd/system systemd/*.service systemd/*.timer
	install -D -m 644 systemd/sysusers.conf /etc/sysusers.d/milter-nb.conf
	install -D -m 644 systemd/tmpfiles.conf /etc/tmpfiles.d/milter-nb.conf
	systemd-sysusers milter-nb.conf
	systemd-tmpfiles --create milter-nb.conf
	[ -e /etc/milter-nb/config.yaml ] || install -m 644 config/config.yaml /etc/milter-nb/
	[ ! -d /run/systemd/system ] || systemctl daemon-reload

uninstall:
	@[ "$$(id -u)" = 0 ] || { echo "Run this as root: sudo make uninstall" >&2; exit 1; }
	@echo "Take milter-nb out of the MTA first, if you have not. Until then, the MTA logs a warning for each message,"
	@echo "and defers it unless the milter fails open."
	@echo "  Postfix: remove its entry from smtpd_milters and non_smtpd_milters in main.cf, and run postfix reload."
	@echo "  Sendmail: remove its INPUT_MAIL_FILTER line, rebuild sendmail.cf, and restart Sendmail."
	[ ! -d /run/systemd/system ] || systemctl disable --now milter-nb milter-nb-watch milter-nb-train.timer milter-nb-train
	rm -f $(addprefix /etc/systemd/system/,$(notdir $(wildcard systemd/*.service systemd/*.timer)))
	rm -f /usr/local/bin/milter-nb /etc/sysusers.d/milter-nb.conf /etc/tmpfiles.d/milter-nb.conf
	[ ! -x $(PREFIX)/bin/milter-nb ] || [ ! -e $(PREFIX)/pyvenv.cfg ] || rm -r $(PREFIX)
	[ ! -d /run/systemd/system ] || systemctl daemon-reload
	@echo "Kept: the settings in /etc/milter-nb, the lessons in /var/lib/milter-nb, their users, and the Sieve rule."

servers: .venv/.product
	@scripts/packages test
	@scripts/unpack-sendmail .venv/sendmail

.venv/.product: pyproject.toml requirements.lock
	@scripts/packages build
	[ -d .venv ] || $(PYTHON) -m venv .venv
	$(BIN)/pip install -q --disable-pip-version-check --no-deps -r requirements.lock
	$(BIN)/pip install -q --disable-pip-version-check --no-deps -e .
	@touch $@

.venv/.tools: .venv/.product
	$(BIN)/pip install -q --disable-pip-version-check -e ".[dev]"
	@touch $@
