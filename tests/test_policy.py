import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from milter_nb import lists, policy
from milter_nb.config.settings import Limits, Personal, Thresholds


@given(st.floats(-1e4, 1e4))
def test_the_headers_agree_with_each_other_and_with_the_score(score):
    decision = policy.Decision(policy.action(score, Limits()), score, 0, 5.0, None, "model 1")
    fields = dict(policy.headers(decision))
    answer, shown = re.fullmatch(r"(Yes|No), score=(-?\d+\.\d) required=5\.0", fields["X-Spam-Status"]).groups()

    assert (answer == "Yes") == (float(shown) >= 5) == ("X-Spam-Flag" in fields) == (score >= 5)
    assert fields.get("X-Spam-Level", "") == "*" * max(0, min(50, int(score)))
    block = "".join(f"{name}: {value}\r\n" for name, value in fields.items()).encode()
    assert policy.verdict_in(block) == (score >= 5, float(shown), None)


def test_another_filters_verdict_is_not_ours():
    assert policy.verdict_in(b"X-Spam-Status: Yes, score=9.0 required=5.0\n") is None


@pytest.mark.parametrize(
    ("recipient", "tag"),
    [("<Ada+Lists@Example.ORG>", 1), ("sales@example.net", 1), ("bob@example.org", 2), ("bob@example.net", 5)],
)
def test_the_most_exact_thresholds_apply(recipient, tag):
    thresholds = Thresholds(recipients={"ada@example.org": Limits(1), "example.org": Limits(2)})
    personal = Personal(aliases={"sales@example.net": "ada@example.org"})

    assert policy.limits_for(recipient, thresholds, personal).tag == tag


@pytest.mark.parametrize(
    ("result", "proven"),
    [
        ("mx.example.org; dkim=pass (2048-bit key; good) header.d=bank.example header.i=@bank.example", True),
        ("MX.example.org 1; spf=none;\n\tdmarc=pass (p=reject) header.from=bank.example", True),
        ("evil.example; dkim=pass header.d=bank.example", False),
        ("mx.example.org; dkim=fail header.d=bank.example", False),
        ("mx.example.org; dkim=pass header.d=evil.example; dkim=fail header.d=bank.example", False),
        ("mx.example.org; dkim=pass header.d=bank.example.evil.example", False),
        ('mx.example.org; spf=pass smtp.mailfrom="; dkim=pass header.d=bank.example "@evil.example', False),
    ],
)
def test_only_our_own_servers_pass_proves_a_sender(result, proven):
    assert lists.is_proven("news@bank.example", [result], "mx.example.org") == proven
