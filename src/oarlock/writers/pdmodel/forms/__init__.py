"""Ops that need more than new names to mean on Paddle 2.6 what they meant in their source.

A form changes the pending op, which is then written whole; or it writes ops itself and gives the
main result; or it raises NoLegacyForm, and the op is written in parts. PIR's ops come to a form
under their legacy names, where they have any.
"""

from __future__ import annotations

from oarlock.writers.pdmodel.forms import arithmetic, layers, quantized, shapes
from oarlock.writers.pdmodel.whole import Form

FORMS: dict[str, Form] = {
    op_type: form
    for family in (arithmetic, layers, quantized, shapes)
    for op_types, form in family.FORMS.items()
    for op_type in op_types.split()
}
