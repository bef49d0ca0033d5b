"""Ten hours in one file through `fastspeech segment`: its memory, its time, and whether its boundaries drift."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import soundfile

import fastspeech as fs
from bench.accuracy.boundaries_data import RATE, read_part
from bench.report import markdown
from fastspeech.tasks.scoring import boundaries, paired_count

HOURS = 10
MOST_MEGABYTES = 500

# A child's peak memory starts at its parent's, so a small process stands between.
_MEASURE = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, capture_output=True); "
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


def main(recipes: tuple[str, ...] = ("default", "paper-gmm")) -> None:
    clips, tiers = read_part("russian-sentences", "test")
    audio = [fs.read_audio(clip)[0] for clip in clips]
    starts = np.cumsum([0, *map(len, audio)]) / RATE
    truth = np.concatenate([boundaries(tier) + start for tier, start in zip(tiers, starts, strict=False)])
    repeats, rows = int(np.ceil(HOURS * 3600 / starts[-1])), []
    with tempfile.TemporaryDirectory() as folder:
        model, sound = os.path.join(folder, "a.model"), os.path.join(folder, "long.wav")
        with soundfile.SoundFile(sound, "w", RATE, 1, "PCM_16") as file:
            for samples in audio * repeats:
                file.write(samples)
        for recipe in recipes:
            fs.PhoneSegmenter(recipe).fit(*read_part("russian-sentences", "train")).save(model)
            command = [sys.executable, "-m", "fastspeech", "segment", model, sound, "-o", folder, "--overwrite"]
            started = time.perf_counter()
            peak = int(subprocess.check_output([sys.executable, "-c", _MEASURE, *command]))
            row = {"Recipe": recipe, "Seconds": f"{time.perf_counter() - started:.0f}"}
            row[f"Peak MB (target {MOST_MEGABYTES})"] = f"{peak / (1e6 if sys.platform == 'darwin' else 1e3):.0f}"
            found = boundaries(fs.read_annotation(Path(folder, "long.TextGrid"))[0])
            for title, repeat in [("first", 0), ("last", repeats - 1)]:
                own = found - repeat * starts[-1]
                own = own[(own > 0) & (own < starts[-1])].tolist()
                row[f"F1, {title} 5 min"] = (
                    f"{2 * paired_count(truth.tolist(), own, 0.02) / (len(own) + len(truth)):.3f}"
                )
            rows.append(row)
    print(f"### {HOURS} hours in one file through `segment`\n\n{markdown(rows)}\n")
