import copy
import pickle

import numpy as np
import pytest
import soundfile
import soxr
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import fastspeech as fs
from fastspeech.experiments.synthetic import DIGITS, digits
from fastspeech.tasks.words.evaluation import score_clips, score_strings, wilson_interval
from fastspeech.tasks.words.recognizer import RECIPES

RATE = 16000
CLIPS = digits(speakers=8, takes=2)
TAUGHT = [clip for clip in CLIPS if clip.training]
UNSEEN = [clip for clip in CLIPS if clip.speaker > "s04"]


def pairs(clips):
    return [clip.samples for clip in clips], [clip.label for clip in clips]


def noise(count, seed=0):
    return np.random.default_rng(seed).standard_normal(count).astype(np.float32)


@pytest.fixture(scope="module")
def model():
    return fs.WordRecognizer().fit(*pairs(TAUGHT))


@pytest.mark.parametrize(("recipe", "least"), list(zip(RECIPES, (0.9, 0.9, 0.3, 0.7), strict=True)))
def test_every_recipe_recognises_other_speakers_whatever_the_threads(recipe, least):
    one, two = (fs.WordRecognizer(recipe, n_jobs=count).fit(*pairs(TAUGHT)) for count in (1, 2))
    assert one.score(*pairs(UNSEEN)) > least
    np.testing.assert_array_equal(one.predict_proba(pairs(UNSEEN)[0]), two.predict_proba(pairs(UNSEEN)[0]))
    assert one.predict([np.zeros(RATE), 0.1 * noise(RATE)]).tolist() == ["", ""]


@pytest.mark.parametrize(
    "change",
    [
        lambda x: x / 100,
        lambda x: np.clip(2 * x / abs(x).max(), -1, 1),
        lambda x: x + 0.2,
        lambda x: np.pad(x, 3 * RATE),
        lambda x: np.pad(x, 3 * RATE) + 0.01 * x.std() * noise(len(x) + 6 * RATE),
        lambda x: (soxr.resample(x, RATE, 8000), 8000),
        lambda x: (soxr.resample(x, RATE, 44100), 44100),
        lambda x: np.rint(32767 * x).astype(np.int16),
    ],
    ids=["quiet", "clipped", "offset", "padded", "in a room", "8 kHz", "44.1 kHz", "int16"],
)
def test_the_recording_chain_costs_little(model, change):
    audio, labels = pairs(UNSEEN)
    assert model.score(list(map(change, audio)), labels) >= model.score(audio, labels) - 0.07


def test_a_clip_gets_the_same_answer_alone_and_in_a_batch(model):
    audio = [*pairs(UNSEEN[:5])[0], (soxr.resample(UNSEEN[0].samples, RATE, 8000), 8000), np.zeros(500)]
    alone = np.vstack([model.predict_proba([clip]) for clip in audio])
    np.testing.assert_allclose(model.predict_proba(audio), alone, atol=1e-5)


def test_alternatives_come_best_first(model):
    guesses = model.recognize(UNSEEN[0].samples, n_best=99)
    assert sorted(guess.label for guess in guesses) == sorted(DIGITS)
    assert guesses == sorted(guesses, key=lambda guess: -guess.confidence)
    assert sum(guess.confidence for guess in guesses) == pytest.approx(1)
    assert guesses[0].label == model.predict([UNSEEN[0].samples])[0]


@pytest.mark.parametrize("recipe", RECIPES)
def test_one_example_a_word_and_fewer_frames_than_states(recipe):
    ramp = np.hanning(1200)
    tones = [ramp * np.sin(np.arange(1200) * step) + 1e-3 * noise(1200) for step in (0.15, 0.6, 1.3)]
    model = fs.WordRecognizer(recipe).fit(tones, [7, 8, 9])
    assert model.predict_proba(tones).argmax(axis=1).tolist() == [0, 1, 2]
    assert model.predict([np.zeros(RATE)]).tolist() == [-1]


@given(st.integers(1, 3000), st.sampled_from([0, 1e-20, 1, 1e6]))
def test_any_length_and_level_gives_finite_chances(model, length, level):
    assert model.predict_proba([level * noise(length)]).sum() == pytest.approx(1)


def test_rejection_refuses_unknown_words_more_than_known_ones():
    model = fs.WordRecognizer(reject=True).fit(*pairs([clip for clip in TAUGHT if clip.label in DIGITS[:6]]))
    audio, labels = pairs(UNSEEN)
    refused, known = model.predict(audio) == "", np.isin(labels, model.classes_)
    assert refused[~known].mean() > refused[known].mean() + 0.4


def test_adaptation_makes_a_speakers_words_likelier(model):
    def odd_voice(take):
        audio, labels = pairs([clip for clip in UNSEEN if (clip.speaker, clip.take) == ("s05", take)])
        return [(clip, 21000) for clip in audio], labels

    def loss(recognizer):
        audio, labels = odd_voice(2)
        return -np.log(recognizer.predict_proba(audio)[range(10), model.classes_.searchsorted(labels)]).mean()

    assert loss(copy.deepcopy(model).adapt(*odd_voice(1))) < 0.7 * loss(model)
    with pytest.raises(fs.InputError, match="does not know the word 'x'"):
        copy.deepcopy(model).adapt([UNSEEN[0].samples], ["x"])


def test_it_works_in_scikit_learns_tools(model):
    chosen = [clip for clip in CLIPS if clip.take == 1 and clip.label in DIGITS[:3]]
    (audio, labels), groups = pairs(chosen), [clip.speaker for clip in chosen]
    pipeline = make_pipeline(FunctionTransformer(lambda clips: [clip / 2 for clip in clips]), clone(model))
    assert cross_val_score(pipeline, audio, labels, groups=groups, cv=GroupKFold(2)).min() > 0.8
    search = GridSearchCV(fs.WordRecognizer(), {"recipe": ["mfcc", "paper-nmf"]}, cv=GroupKFold(2))
    assert search.fit(audio, labels, groups=groups).best_score_ > 0.8
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict_proba(audio), model.predict_proba(audio))


def test_bad_input_names_its_cause(model, tmp_path):
    soundfile.write(empty := tmp_path / "empty.wav", np.zeros(0), RATE)
    audio, labels = pairs(TAUGHT[:2])
    for call, message in [
        (lambda: model.recognize(empty), "empty.wav"),
        (lambda: model.recognize(np.full(RATE, np.nan)), "NaN"),
        (lambda: model.recognize(np.zeros(121 * RATE, np.float32)), "too long for one word"),
        (lambda: model.predict(audio[0]), "one clip"),
        (lambda: fs.WordRecognizer().fit(audio, labels[:1]), "2 clips and 1 labels"),
        (lambda: fs.WordRecognizer().fit([audio[0], np.zeros(RATE)], labels), "Clip 1: it is silent"),
        (lambda: fs.WordRecognizer("best").fit(audio, labels), "recipe"),
        (lambda: fs.WordRecognizer("paper-mfcc").fit(audio, labels).stream(), "paper's recipe"),
    ]:
        with pytest.raises(fs.InputError, match=message):
            call()
    with pytest.raises(fs.NotFittedError):
        fs.WordRecognizer().predict(audio)


def test_scores():
    assert wilson_interval(8, 10) == pytest.approx((0.4902, 0.9433), abs=1e-4)
    scores = score_clips(["a", "a", "b", "b"], ["a", "b", "", "b"])
    assert (scores["accuracy"], len(scores["confusions"])) == (0.5, 2)
    assert score_strings(["a b c", "a"], ["a c", "a b"])["word_error"] == 0.5
