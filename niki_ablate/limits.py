"""The largest inputs that are accepted. docs/reference.md lists them for users."""

MIB = 1024 * 1024

CONFIG_BYTES = 4 * MIB
DATASET_BYTES = 128 * MIB
RESULT_BYTES = 1024 * MIB
NESTING = 64
CASES = 200_000
TRIALS = 2_000_000
CAPTURED_BYTES = 8 * MIB
FINDINGS = 20
TEXT_CHARACTERS = 4_000
