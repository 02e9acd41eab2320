"""Rewrites GPU binaries. See docs/instrument.md."""

from rocjitsu.code.reading import BadCode
from rocjitsu.rewrite.probes.calling import Probe
from rocjitsu.rewrite.probes.files import instrument
from rocjitsu.rewrite.refusal import Refused

__all__ = ["BadCode", "Probe", "Refused", "instrument"]
