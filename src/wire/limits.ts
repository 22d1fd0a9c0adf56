/** For a request. Larger dumps are for `place -f`, which has no need to send them. */
export const MAX_MESSAGE_BYTES = 64 * 2 ** 20;
