import re
from pathlib import Path
from typing import get_args

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from milter_nb.cli import arguments
from milter_nb.config import edit, load, values
from milter_nb.config.settings import Limits, Settings
from milter_nb.errors import MilterNBError

ROOT = Path(__file__).parents[1]


def parse(text):
    return load.parse(text.encode(), Path("/etc/config.yaml"))


def problems(text):
    with pytest.raises(MilterNBError) as caught:
        parse(text)
    return str(caught.value).splitlines()


def test_the_sample_shows_the_defaults_and_its_account_works_uncommented():
    text = (ROOT / "config/config.yaml").read_text()

    assert parse(text) == parse("")
    assert parse(re.sub(r"(?m)^  # ", "  ", text)).imap.accounts[0].ham_folders == ("INBOX", "Archive")


def test_every_problem_is_reported_at_once_with_its_place_and_fix():
    text = "thresholds:\n  tag: 5\n  reject: 4\nmilter:\n  sokcet: x\n  workers: 0\n  workers: 2\ntag: 1\n"
    assert problems(text) == [
        "/etc/config.yaml:2: thresholds.reject (4.0) must be above thresholds.tag (5.0); raise it, or set it to null",
        "/etc/config.yaml:7: milter.workers is a duplicate of line 6; keep one",
        "/etc/config.yaml:5: milter.sokcet is not a setting; did you mean socket?",
        "/etc/config.yaml:6: milter.workers (0) must be a whole number from 1 to 256, or auto",
        "/etc/config.yaml:8: tag is not a setting; did you mean thresholds.tag?",
    ]


@pytest.mark.parametrize(
    ("text", "told"),
    [
        ("imap: {accounts: [{host: a.example, user: a, tls: none, password_file: p}]}", "in clear"),
        ("imap: {accounts: [{host: a, user: a, password: hunter2}]}", "did you mean password_file?"),
        ("imap: {accounts: [{user: a}]}", "host is missing"),
        ("store: {url: 'mysql://a:hunter2@b/c'}", "must start with postgresql://"),
        ("store:\n\turl: hunter2", "not tabs"),
        ("thresholds: {tag: '5,5'}", "written like 5.0"),
        ("thresholds: {tag: .nan}", "must be a number"),
        ("milter: {subject_tag: [SPAM]}", "put it in quotes"),
        ('milter: {reject_text: "a\\r\\nb"}', "one line"),
        ("training: {settle_time: 2}", "with a unit"),
        ("&a {<<: *a, b: 1}", "b is not a setting"),
        ("[" * 50_000, "not YAML"),
    ],
    ids=lambda value: value[:30],
)
def test_a_mistake_is_named_and_no_secret_is_repeated(text, told):
    found = "\n".join(problems(text))
    assert told in found
    assert "hunter2" not in found


def test_values_mean_what_was_typed():
    settings = parse(
        "\ufeffmilter: {socket_mode: 0660}\r\n"
        "imap:\r\n accounts:\r\n - &a {host: h, user: no, password_file: p, ham_folders: 2024}\r\n - {<<: *a, user: 007}\r\n"
        "thresholds: {recipients: {'@Example.org': {tag: 8}, b@c: {reject: null}}, reject: 20}"
    )

    assert settings.milter.socket_mode == 0o660
    assert [(a.user, a.ham_folders) for a in settings.imap.accounts] == [("no", ("2024",)), ("007", ("2024",))]
    assert settings.imap.accounts[0].password_file == Path("/etc/p")
    assert settings.thresholds.recipients == {"example.org": Limits(8, None, 20), "b@c": Limits(5, None, None)}


@pytest.mark.parametrize("text", ["inet:127.0.0.1:8897", "inet:8897@127.0.0.1", "inet:8897"])
def test_both_mtas_spellings_of_a_socket(text):
    assert values.socket(text) == ("127.0.0.1", 8897)


def names_in(kind):
    for name, inner in kind.__annotations__.items() if hasattr(kind, "_fields") else ():
        yield name
        for section in (inner, *get_args(inner)):
            if getattr(section, "__module__", "") == Settings.__module__:
                yield from names_in(section)


@given(
    st.recursive(
        st.none() | st.integers() | st.text(max_size=5),
        lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from(sorted({*names_in(Settings)})), inner),
    )
)
def test_any_yaml_gives_settings_or_problems_that_name_the_file(document):
    try:
        assert isinstance(parse(yaml.safe_dump(document)), Settings)
    except MilterNBError as error:
        assert all(line.startswith("/etc/config.yaml:") for line in str(error).splitlines())


@pytest.mark.parametrize(
    "text",
    [
        "# é\n",
        "# é\nmodel: {alpha: 2}",
        "thresholds:   # é\n  tag: 5.0  # kept\n  reject: 30\n",
        "thresholds:\r\n    # é\r\n    reject: 30\r\n",
        "thresholds:  # é\nmodel: {alpha: 2}\n",
        '{"thresholds": {"reject": 30}} # é',
        "{} # é",
    ],
)
def test_writing_a_threshold_keeps_the_comments_and_the_rest(tmp_path, text):
    file = tmp_path / "config.yaml"
    file.write_bytes(text.encode())
    file.chmod(0o640)
    before = load.load(file)

    edit.write_thresholds(file, {"tag": 6.5})

    assert load.load(file) == before._replace(thresholds=before.thresholds._replace(tag=6.5))
    assert re.findall("#.*", file.read_bytes().decode()) == re.findall("#.*", text)
    assert file.stat().st_mode & 0o777 == 0o640


def test_every_setting_is_documented():
    documented = set(re.findall(r"\w+", " ".join(re.findall("`(.*?)`", (ROOT / "docs/settings.md").read_text()))))
    assert set(names_in(Settings)) <= documented


def test_every_command_and_option_is_documented():
    page = (ROOT / "docs/commands.md").read_text()
    commands = arguments.parser()._subparsers._group_actions[0].choices
    options = {flag for command in commands.values() for flag in command._option_string_actions} - {"-h"}

    assert [name for name in (*commands, *options) if name not in page] == []


def test_the_systems_settings_never_lead_to_a_private_store(tmp_path, monkeypatch):
    monkeypatch.setattr(load, "SYSTEM_FILE", tmp_path / "config.yaml")
    monkeypatch.setattr(load, "SYSTEM_STATE", tmp_path / "out of reach")
    monkeypatch.setattr(load.os, "geteuid", lambda: 1000)

    assert load.parse(b"", load.SYSTEM_FILE).state_dir == load.SYSTEM_STATE
    assert load.parse(b"", tmp_path / "own.yaml").state_dir != load.SYSTEM_STATE
