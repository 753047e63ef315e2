from speakerd.models.decisions.attempts import Attempts


def test_further_claims_share_one_false_accept_rate_however_slowly_they_come():
    attempts = Attempts(0.01)
    shares = [attempts.share(str(name), now=name * 30_000) for name in range(500)]
    assert shares == sorted(shares, reverse=True)
    assert 0.99 < sum(shares) <= 1


def test_names_are_forgotten_two_minutes_after_the_voice_that_they_were_tried_on():
    attempts = Attempts(0.01)
    first, *_ = (attempts.share(name, now=0) for name in "abc")
    attempts.start_voice(now=100)
    assert attempts.share("a", now=6000) < first / 10
    assert attempts.share("a", now=6200) == first
