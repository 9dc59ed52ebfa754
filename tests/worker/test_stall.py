from sweeper.worker.stall import HangDetector


def detector_after(pauses_s, timeout_s=None):
    detector, now = HangDetector(timeout_s, 0), 0
    for pause_s in pauses_s:
        now += pause_s
        detector.saw_progress(now)
    return detector, now


def test_an_idle_trial_with_quick_steps_hangs_after_a_minute():
    detector, now = detector_after([1, 0.3, 0.3])
    assert not detector.has_hung(now + 59)
    assert detector.has_hung(now + 61)


def test_slow_steps_earn_patience():
    detector, now = detector_after([1, 45, 45])
    assert not detector.has_hung(now + 800)
    assert detector.has_hung(now + 1000)


def test_a_silent_computation_gets_ten_minutes():
    detector, now = detector_after([1, 0.3])
    hung_at = None
    for second in range(1, 700):
        detector.saw_cpu_time(second, now + second)
        hung_at = hung_at or (second if detector.has_hung(now + second) else None)
    assert hung_at in (600, 601)


def test_the_users_timeout_overrides_but_spares_start_up():
    assert not detector_after([], timeout_s=5)[0].has_hung(30)
    detector, now = detector_after([1, 45], timeout_s=5)
    assert detector.has_hung(now + 6)


def test_time_spent_suspended_is_no_hang():
    detector, now = detector_after([1, 0.3, 0.3])
    detector.skip(70)
    assert not detector.has_hung(now + 71)
    assert detector.has_hung(now + 131)


def test_a_command_may_wait_for_minutes_before_it_starts():
    detector, now = detector_after([1])
    assert not detector.has_hung(now + 200, knows_pace=False, is_starting=True)
    assert detector.has_hung(now + 601, knows_pace=False, is_starting=True)
