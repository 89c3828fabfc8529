"""Splits the samples between calibration and the accuracy check."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from pathlib import Path

from oarlock.errors import InputError
from oarlock.quantizer.duplicates import DistinctSamples, is_blank
from oarlock.quantizer.held_out import HeldOut
from oarlock.quantizer.images import image_views
from oarlock.quantizer.perturb import perturbed_copies
from oarlock.quantizer.samples import CalibrationSample

_SET_ASIDE_EVERY = 4
_MOST_SET_ASIDE, _MOST_UNCHECKED_TESTS = 128, 8
_MOST_TO_PERTURB = 16


class Split:
    """Unless `is_checked`, nothing is set aside, and the test samples serve for calibration too."""

    def __init__(self, folder: Path, is_checked: bool) -> None:
        self.given = self.calibrated = 0
        self._is_checked, self._distinct = is_checked, DistinctSamples()
        self._held = HeldOut(
            folder, "test", _MOST_SET_ASIDE if is_checked else _MOST_UNCHECKED_TESTS
        )
        self._to_perturb = HeldOut(folder, "calibration", _MOST_TO_PERTURB)
        self.tests = self._held.samples

    @property
    def distinct(self) -> int:
        return self._distinct.count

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
        """The sample to calibrate on: this one, a test sample that it displaces, or none."""
        if is_blank(sample):
            if not (self._is_checked or len(self.tests)):
                self._held.offer(sample)
            return sample
        next_number = self.distinct
        number = self._distinct.number(sample)
        is_new = number == next_number
        if self._is_checked and number % _SET_ASIDE_EVERY == 1:
            # Calibrating on a test sample's duplicate would make the check too optimistic.
            return self._held.offer(sample) if is_new else None
        if is_new and not self._is_checked:
            self._held.offer(sample)
        if is_new and any(view is not None for view in image_views(sample.arrays)):
            self._to_perturb.offer(sample)
        return sample

    def _check_count(self) -> None:
        if not self.given:
            raise InputError("there is no sample to calibrate on. Give some inputs of real use.")
        if not self._is_checked or self.distinct > 1:
            return
        if not self.distinct:
            raise InputError(
                "every sample is blank, which shows neither ranges nor accuracy. Give inputs of "
                "real use."
            )
        repeats = f"the {self.given} samples hold only one that is not blank or a duplicate, and "
        raise InputError(
            f"{repeats if self.given > 1 else ''}one sample cannot serve both to calibrate and to "
            "test accuracy. Give more that differ, or skip the test with `all_layers=True`."
        )
