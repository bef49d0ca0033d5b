"""Both papers' experiments on a small synthetic corpus, leaving their files in a folder."""

from pathlib import Path

from fastspeech.experiments import segmentation, synthetic, words
from fastspeech.tasks.corpus import map_files
from fastspeech.tasks.scoring import TierScores
from fastspeech.tasks.segmentation.segmenter import PhoneSegmenter

OUTPUTS = ("digits", "words.model", "syllables", "segmenter.model")

_SYLLABLE_TAKES = 2  # The paper's five would leave 8,000 files.


def show_words(folder: str) -> tuple[dict[str, words.Outcome], int]:
    """The outcome of each recipe, and the number of clips."""
    clips = synthetic.digits()
    synthetic.write_digits(clips, Path(folder, "digits"))
    outcomes = words.reproduce([words.Utterance(c.samples, c.label, c.speaker, str(c.take)) for c in clips])
    outcomes["default"].recognizer.save(Path(folder, "words.model"))
    return outcomes, len(clips)


def show_segmentation(folder: str) -> tuple[segmentation.Reproduction, dict[str, TierScores]]:
    """The paper's experiment, and the scores of its two methods and of the default recipe."""
    clips = synthetic.syllables(takes=_SYLLABLE_TAKES)
    synthetic.write_syllables(clips, Path(folder, "syllables"))
    train, test = ([(clip.audio, clip.phones) for clip in clips if clip.training == part] for part in (True, False))
    reproduction = segmentation.reproduce(train, test)

    segmenter = PhoneSegmenter(groups="hangul").fit(*zip(*train, strict=True))
    segmenter.save(Path(folder, "segmenter.model"))
    unheard, scores = [clip for clip in clips if not clip.training], TierScores()
    for clip, found in zip(unheard, map_files(segmenter.annotate, [clip.audio for clip in unheard]), strict=True):
        found.save(Path(folder, "syllables", "found", f"{clip.stem}.TextGrid"))
        scores.add(clip.phones, found[0])
    return reproduction, {**reproduction.scores, "our default": scores}
