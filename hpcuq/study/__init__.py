"""The study file. docs/study-file.md lists its keys."""

from hpcuq.study.load import StudyFile, load
from hpcuq.study.study import Study, read_study

__all__ = ["Study", "StudyFile", "load", "read_study"]
