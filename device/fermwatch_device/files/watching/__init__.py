"""A folder that an analyser saves into, watched for new spectra."""

from fermwatch_device.files.watching.listing import Watch
from fermwatch_device.files.watching.watcher import Watcher

__all__ = ["Watch", "Watcher"]
