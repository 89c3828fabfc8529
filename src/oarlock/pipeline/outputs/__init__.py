"""Result files, drawings and masks."""
