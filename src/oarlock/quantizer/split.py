"""Shares the samples out between calibration and the accuracy check."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from pathlib import Path

from oarlock.errors import InputError
from oarlock.quantizer.duplicates import Originals, is_blank
from oarlock.quantizer.held_out import HeldOut
from oarlock.quantizer.images import image_views
from oarlock.quantizer.perturb import perturbed_copies
from oarlock.quantizer.samples import CalibrationSample

_SET_ASIDE_EVERY = 4
_MOST_SET_ASIDE, _MOST_UNGUARDED_TESTS = 128, 8
_MOST_TO_PERTURB = 16


class Split:
    """Unless `guarded`, nothing is set aside, and the test samples serve for calibration too."""

    def __init__(self, folder: Path, guarded: bool) -> None:
        self.given = self.calibrated = 0
        self._guarded, self._originals = guarded, Originals()
        self._held = HeldOut(folder, "test", _MOST_SET_ASIDE if guarded else _MOST_UNGUARDED_TESTS)
        self._to_perturb = HeldOut(folder, "calibration", _MOST_TO_PERTURB)
        self.tests = self._held.samples

    @property
    def distinct(self) -> int:
        return self._originals.count

    def for_calibration(self, samples: Iterable[CalibrationSample]) -> Iterator[CalibrationSample]:
        for sample in samples:
            self.given += 1
            if kept := self._place(sample):
                self.calibrated += 1
                yield kept
        self._check_count()

    def perturbed_for_calibration(self) -> Iterator[CalibrationSample]:
        return perturbed_copies(self._to_perturb.samples, seed=0)

    def perturbed_tests(self) -> Iterator[CalibrationSample]:
        return perturbed_copies(self.tests, seed=1)

    def _place(self, sample: CalibrationSample) -> CalibrationSample | None:
        """Gives what calibration gets for it: itself, one that it displaces, or nothing."""
        if is_blank(sample):
            if not (self._guarded or len(self.tests)):
                self._held.offer(sample)
            return sample
        next_number = self.distinct
        number = self._originals.number(sample)
        is_new = number == next_number
        if self._guarded and number % _SET_ASIDE_EVERY == 1:
            # Calibrating on a test sample's duplicate would flatter the test.
            return self._held.offer(sample) if is_new else None
        if is_new and not self._guarded:
            self._held.offer(sample)
        if is_new and any(view is not None for view in image_views(sample.arrays)):
            self._to_perturb.offer(sample)
        return sample

    def _check_count(self) -> None:
        if not self.given:
            raise InputError("there is no sample to calibrate on. Give some inputs of real use.")
        if not self._guarded or self.distinct > 1:
            return
        if not self.distinct:
            raise InputError(
                "every sample is blank, which shows neither ranges nor accuracy. Give inputs of "
                "real use."
            )
        repeats = f"the {self.given} samples hold only one that is not blank or a duplicate, and "
        raise InputError(
            f"{repeats if self.given > 1 else ''}one sample cannot serve both to calibrate and to "
            "test accuracy. Give more that differ, or skip the test with --all-layers (all_layers "
            "in Python)."
        )
