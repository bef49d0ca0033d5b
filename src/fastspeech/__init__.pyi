from fastspeech.errors import FastspeechError as FastspeechError
from fastspeech.errors import InputError as InputError
from fastspeech.errors import ModelFileError as ModelFileError
from fastspeech.errors import NotFittedError as NotFittedError
from fastspeech.errors import SequenceTooShortError as SequenceTooShortError
from fastspeech.features.filter_bank import MelFilterBank as MelFilterBank
from fastspeech.features.mfcc import MFCC as MFCC
from fastspeech.features.nmf import NMFFeatures as NMFFeatures
from fastspeech.io.annotations import read_annotation as read_annotation
from fastspeech.io.audio import read_audio as read_audio
from fastspeech.io.tiers import Annotation as Annotation
from fastspeech.io.tiers import Interval as Interval
from fastspeech.io.tiers import IntervalTier as IntervalTier
from fastspeech.io.tiers import Point as Point
from fastspeech.io.tiers import PointTier as PointTier
from fastspeech.loading import load as load
from fastspeech.models.gmm import GaussianMixture as GaussianMixture
from fastspeech.models.hmm import GMMHMM as GMMHMM
from fastspeech.models.mode_filter import mode_filter as mode_filter
from fastspeech.models.nmf import NMF as NMF
from fastspeech.models.svm import SVC as SVC
from fastspeech.tasks.alignment.aligner import Aligner as Aligner
from fastspeech.tasks.segmentation.segmenter import PhoneSegmenter as PhoneSegmenter
from fastspeech.tasks.words.recognizer import WordRecognizer as WordRecognizer

__version__: str
