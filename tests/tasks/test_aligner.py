import logging

import numpy as np
import pytest
import soxr

import fastspeech as fs
from fastspeech.experiments.synthetic import SYLLABLES, syllables
from fastspeech.tasks.alignment.evaluation import AlignmentScores

RATE = 16000
CLIPS = syllables(speakers=3, takes=2, labels=SYLLABLES[::5])
AUDIO = [clip.samples for clip in CLIPS]


def phones_of(clip):
    return " ".join(filter(None, clip.phones.labels))


def within_20_ms(found, clips=CLIPS):
    scores = AlignmentScores()
    for clip, annotation in zip(clips, found, strict=True):
        scores.add(clip.phones, annotation["phones"])
    return scores.summary()["phone_ends"]["within_20_ms"]


def joined(clips):
    """One recording, and when each clip starts."""
    return np.concatenate([clip.samples for clip in clips]), np.cumsum([0, *(len(c.samples) for c in clips)]) / RATE


def spoken(tier):
    return [item for item in tier if item.label]


@pytest.fixture(scope="module")
def korean():
    return fs.Aligner("hangul").fit(AUDIO, [clip.label for clip in CLIPS])


def test_a_flat_start_finds_the_boundaries_whatever_the_threads():
    texts = list(map(phones_of, CLIPS))
    one, two = (fs.Aligner(n_jobs=count).fit(AUDIO, texts).predict(AUDIO, texts) for count in (1, 2))
    assert within_20_ms(one) > 0.8
    assert [list(each["phones"]) for each in one] == [list(each["phones"]) for each in two]
    for clip, annotation in zip(CLIPS, one, strict=True):
        [tier] = annotation.tiers
        assert (tier.labels, tier[0].start, tier[-1].end) == (clip.phones.labels, 0, clip.phones.end)
        assert all(0 <= item.confidence <= 1 for item in tier)


def test_marked_boundaries_make_it_more_accurate(korean, caplog):
    texts, tiers = [clip.label for clip in CLIPS], [clip.phones if clip.take == 1 else None for clip in CLIPS]
    with caplog.at_level(logging.INFO, "fastspeech"):
        taught = fs.Aligner("hangul").fit(AUDIO, texts, tiers)
    assert "boundaries of 66 of 132" in caplog.text
    others = [clip for clip in CLIPS if clip.take == 2]

    def error(aligner):
        found = [aligner.align(clip.samples, clip.label)["phones"] for clip in others]
        return np.mean(
            [abs(a.end - b.end) for c, t in zip(others, found, strict=True) for a, b in zip(c.phones, t, strict=True)]
        )

    assert error(taught) < 0.7 * error(korean)


def test_a_lexicon_gives_words_and_the_sound_picks_the_variant():
    lexicon = {f"w{clip.label}": phones_of(clip) for clip in CLIPS}
    aligner = fs.Aligner(lexicon).fit(AUDIO, [f"W{clip.label}!" for clip in CLIPS])
    first, second = CLIPS[0], CLIPS[7]
    either = aligner.with_lexicon({"either": [phones_of(first), phones_of(second)]})
    found = either.align(joined([second, first])[0], "“Either, EITHER.”")
    assert found["words"].labels == ["", "either", "", "either", ""]
    assert " ".join(filter(None, found["phones"].labels)) == f"{phones_of(second)} {phones_of(first)}"
    assert {item.start for item in found["words"]} <= {item.start for item in found["phones"]}


def test_every_unknown_word_is_listed_before_training():
    with pytest.raises(fs.InputError, match=r"(?s)lacks 2 words.*cat \(in Clip 0\).*dog \(in Clip 1\)"):
        fs.Aligner({"a": "x"}).fit(AUDIO[:2], ["a cat", "dog a"])


def test_a_wrong_transcript_is_reported_and_a_right_one_is_not(korean, caplog):
    samples, right = joined(CLIPS[:5])[0], [clip.label for clip in CLIPS[:5]]
    assert not korean.align(samples, right).doubts
    assert not caplog.text
    for wrong in (right[:2], right[::-1], [clip.label for clip in CLIPS[8:18]]):
        assert korean.align(samples, wrong).doubts
    assert korean.align(np.zeros(RATE), right[:1]).doubts[0].label == "no speech"
    assert caplog.text.count("does not fit") == 4
    with pytest.raises(fs.SequenceTooShortError, match="does not fit"):
        korean.align(samples[:2000], right)


def test_utterances_are_aligned_inside_and_other_tiers_stay(korean):
    samples, edges = joined(CLIPS[:3])
    texts = [CLIPS[0].label, "", CLIPS[2].label]
    notes = fs.PointTier("notes", [fs.Point(0.1, "cough")])
    given = fs.Annotation(
        [fs.IntervalTier("utterances", map(fs.Interval, edges[:-1], edges[1:], texts, strict=True)), notes]
    )
    found = korean.align(samples, given)
    assert [tier.name for tier in found.tiers] == ["utterances", "notes", "words", "phones"]
    assert list(found["notes"]) == list(notes)
    expected = [CLIPS[0].phones[1].start, edges[2] + CLIPS[2].phones[1].start]
    assert [item.start for item in spoken(found["words"])] == pytest.approx(expected, abs=0.03)


def test_a_boundary_an_hour_in_is_within_a_frame(korean):
    """At 22.05 kHz a frame is no whole number of samples. The same sound opens and closes the recording."""
    rate, (samples, edges) = 22050, joined(CLIPS[:20])
    samples, text = soxr.resample(samples, RATE, rate), [clip.label for clip in CLIPS[:20]]
    hour = np.zeros(3600 * rate + len(samples), np.int16)
    hour[: len(samples)] = hour[3600 * rate :] = samples * 32767
    words = spoken(korean.align((hour, rate), text * 2)["words"])
    ends = np.reshape([item.end for item in words], (2, -1)) - [[0], [3600]]
    assert np.median(abs(ends[1] - ends[0])) < 0.01
    assert abs(ends - edges[:-1] - [clip.phones[-1].start for clip in CLIPS[:20]]).max() < 0.15


def test_it_learns_from_one_long_recording():
    samples, edges = joined(CLIPS)
    text = [clip.label for clip in CLIPS]
    vowels = spoken(fs.Aligner("hangul").fit([samples], [text]).align(samples, text)["phones"])[1::3]
    errors = abs(np.array([item.start for item in vowels]) - edges[:-1] - [clip.phones[2].start for clip in CLIPS])
    assert np.mean(errors < 0.05) > 0.8


def test_a_long_recording_that_no_two_starts_agree_on_is_refused():
    random = np.random.default_rng(0)
    tokens = random.choice(list("abcdefghijkl"), 2 * len(CLIPS)).tolist()
    with pytest.raises(fs.InputError, match=r"Clip 0: the transcript cannot be followed.*tier of utterances"):
        fs.Aligner().fit([joined(CLIPS)[0]], [tokens])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: model.align(AUDIO[0], " . "), "transcript is empty"),
        (lambda model: model.align(AUDIO[0], None), "no transcript"),
        (lambda model: model.align(AUDIO[0], 3), "is a int"),
        (lambda model: model.align(AUDIO[0], "hello"), "lacks 1 word"),
        (lambda model: model.with_lexicon(None).align(AUDIO[0], "k a n"), "knows none"),
        (lambda _: fs.Aligner().fit(AUDIO[:2], ["a"]), "2 clips and 1 transcripts"),
        (lambda _: fs.Aligner().fit([], []), "no recording|no clip"),
    ],
)
def test_bad_input_names_its_cause(korean, call, message):
    with pytest.raises(fs.InputError, match=message):
        call(korean)
