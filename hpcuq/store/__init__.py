"""The run folder: its record, its chunks of samples, and exports."""

from hpcuq.store.folder import RunFolder
from hpcuq.store.samples import Sample, SampleSet, Survey

__all__ = ["RunFolder", "Sample", "SampleSet", "Survey"]
