// Far above any real cluster. Input beyond them is refused before the work of reading it is done.
const MIB = 2 ** 20;

export const MAX_FILE_BYTES = 4000 * MIB;
/** YAML, and a single JSON object, have to fit in one string. */
export const MAX_TEXT_BYTES = 500 * MIB;
export const MAX_NESTING = 100;
/** Values that YAML aliases may add to a file, beyond those written out. */
export const MAX_ALIASED_VALUES = 20_000_000;
export const MAX_EXPANDED_PODS = 1_000_000;
export const MAX_LEVELS = 16;
export const MAX_GROUP_DEPTH = 32;
