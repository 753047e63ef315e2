"""Clips, names, consent and retention."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from speakerd import Bank, SpeakerdError
from speakerd.models.bank.store import Store
from support.processes import json_lines, one_line_error, speakerd, wait_until
from support.speech import VOICES, synthetic


def run_sql(bank, sql):
    with Store(bank) as store:
        return store.database.query(sql)


def test_a_wrong_clip_can_be_found_and_deleted_without_trace(bank):
    before = Bank(bank).verify("rms", synthetic("rms")).score
    refused = speakerd("enroll", "--bank", bank, "rms", VOICES / "kal16-call.opus")
    assert "--force" in one_line_error(refused)
    (added,) = json_lines(
        speakerd("enroll", "--bank", bank, "rms", VOICES / "kal16-call.opus", "--force", "--json")
    )
    assert (added["speaker"], added["state"], added["total_s"] > added["speech_s"]) == (
        "rms",
        "enrolled",
        True,
    )
    own, wrong = json_lines(speakerd("clips", "--bank", bank, "rms", "--json"))
    today = datetime.now(UTC).date().isoformat()
    assert (own["source"], wrong["source"], wrong["added"][:10]) == (
        "rms-enrol.opus",
        "kal16-call.opus",
        today,
    )
    with Store(bank) as store:
        audio = store.clips("rms")[1].flac[20000:20032]

    assert json_lines(speakerd("clips", "--bank", bank, "rms", "--delete", wrong["id"], "--json")) == [own]
    assert audio not in bank.read_bytes()
    assert Bank(bank).verify("rms", synthetic("rms")).score == pytest.approx(before, abs=2e-3)
    assert "no clip" in one_line_error(speakerd("clips", "--bank", bank, "rms", "--delete", wrong["id"]))


def test_a_speaker_whose_last_clip_is_deleted_is_enrolling_again(bank):
    with Bank(bank) as opened:
        opened.delete_clip("rms", opened.clips("rms")[0].id)
        assert opened.verify("rms", synthetic("rms")).reason == "enrolling"
    assert "enrolling (0%)" in speakerd("speakers", "--bank", bank).stdout
    assert speakerd("bank", "check", "--bank", bank).returncode == 0


def test_renaming_keeps_everything_and_takes_no_id_that_is_in_use_or_barred(bank):
    with Bank(bank) as opened:
        opened.update("rms", consent_note="<b>said yes</b>", retention_days=30)
        speakerd("bank", "group", "--bank", bank, "acme", "rms")
        opened.forget("barred", opt_out=True)
        before, clips = opened.speakers()[1], opened.clips("rms")
        for taken in ("slt", "barred"):
            assert taken in one_line_error(speakerd("rename", "--bank", bank, "rms", taken))
        assert speakerd("rename", "--bank", bank, "rms", "s/Zoë").returncode == 0
        assert (vars(opened.speakers()[1]), opened.clips("s/Zoë")) == (vars(before) | {"id": "s/Zoë"}, clips)
        assert opened.identify(synthetic("rms")).speaker == "s/Zoë"
        assert [each.event for each in opened.history("s/Zoë")] == [
            "renamed",
            "joined",
            "updated",
            "enrolled",
        ]


def test_consent_is_noted_checked_cleared_and_exported(bank, tmp_path):
    def noted(location=bank):
        speaker = json_lines(speakerd("speakers", "--bank", location, "--json"))[0]
        return speaker["consent_date"], speaker["consent_note"]

    assert noted() == (None, None)
    speakerd("update", "--bank", bank, "awb", "--consent-note", "by phone")
    assert noted() == (datetime.now(UTC).date().isoformat(), "by phone")
    for option, value in (
        ("--consent-date", "31/01/2027"),
        ("--retention-days", "-1"),
        ("--consent-note", "\x1b[2J"),
    ):
        one_line_error(speakerd("update", "--bank", bank, "awb", option, value))
    speakerd("update", "--bank", bank, "awb", "--consent-date", "2026-03-01", "--consent-note", "")
    speakerd("bank", "export", "--bank", bank, tmp_path / "export")
    assert noted(tmp_path / "export") == noted() == ("2026-03-01", None)


def test_being_recognised_is_noted_and_starts_the_retention_period_again(bank):
    with Bank(bank) as opened:
        opened.update("rms", retention_days=10)
        run_sql(bank, "UPDATE speakers SET expires = '2999' WHERE id = 'rms'")
        opened.verify("awb", synthetic("rms"))
        opened.verify("rms", synthetic("rms"))
    awb, rms, _ = Bank(bank).speakers()
    assert (awb.last_recognised, awb.expires) == (None, None)
    period = datetime.fromisoformat(rms.expires) - datetime.fromisoformat(rms.last_recognised)
    assert timedelta(10) <= period < timedelta(10, 60)


@pytest.mark.parametrize("by_daemon", [False, True])
def test_a_speaker_is_forgotten_when_their_retention_period_ends(bank, daemon, by_daemon):
    if by_daemon:
        daemon(bank)
    run_sql(bank, "UPDATE speakers SET retention_days = 1, expires = '2001' WHERE id = 'rms'")
    if by_daemon:
        wait_until(lambda: not run_sql(bank, "SELECT 1 FROM clips WHERE speaker = 'rms'"))
    assert [each["id"] for each in json_lines(speakerd("speakers", "--bank", bank, "--json"))] == [
        "awb",
        "slt",
    ]


def test_a_claim_on_someone_who_opted_out_says_so_but_not_to_another_tenant(bank):
    speakerd("bank", "group", "--bank", bank, "acme", "rms")
    with Bank(bank, feed={name: {"group": name} for name in ("acme", "other")}) as opened:
        stream = opened.stream(16000)
        assert stream.claim("nobody")[-1].reason is None
        opened.forget("rms", "nobody", opt_out=True)
        assert [(each.decision, each.reason) for each in stream.feed(b"")] == [("not_enrolled", "opted_out")]
        reasons = [
            opened.verify("rms", synthetic("rms"), feed=feed).reason for feed in ("file", "acme", "other")
        ]
    assert reasons == ["opted_out", "opted_out", None]


def test_check_lists_the_voices_that_are_enrolled_twice(bank):
    assert "no voice" in speakerd("bank", "check", "--bank", bank, "--duplicates").stdout
    Bank(bank).enroll("again", synthetic("rms"))
    lines = speakerd("bank", "check", "--bank", bank, "--duplicates", "--json").stdout.splitlines()
    found = {
        each["speaker"]: [match["speaker"] for match in each["matches"]] for each in map(json.loads, lines)
    }
    assert found == {"again": ["rms"], "rms": ["again"]}


def test_voiceprints_of_a_model_that_is_no_longer_used_are_dropped(bank):
    def models():
        return {model.split("-")[0] for (model,) in run_sql(bank, "SELECT model FROM voiceprints")}

    Bank(bank, recogniser="sphericity").scorer()
    assert models() == {"adapted", "sphericity"}
    run_sql(bank, "UPDATE models SET used = '2001'")
    Bank(bank).scorer()
    assert models() == {"adapted"}


def test_a_tenant_sees_and_changes_only_its_own(bank):
    speakerd("bank", "group", "--bank", bank, "acme", "rms", "slt")
    speakerd("bank", "group", "--bank", bank, "other", "slt")
    tenant = Bank(bank).acting("test", "acme")
    assert [each.id for each in tenant.speakers()] == ["rms", "slt"]
    assert tenant.identify(synthetic("awb")).speaker is None
    for name, cause in (("awb", "not_found"), ("slt", "shared_speaker")):
        for change in (tenant.forget, tenant.update, lambda name: tenant.rename(name, "new")):
            with pytest.raises(SpeakerdError) as raised:
                change(name)
            assert raised.value.cause == cause
    with pytest.raises(SpeakerdError, match="outside"):
        tenant.enroll("awb", synthetic("awb"), replace=True)
