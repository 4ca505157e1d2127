//! What a request costs, in half capacity units.

/// The bytes that one write unit covers.
pub(super) const WRITE_UNIT_BYTES: usize = 1024;
const READ_UNIT_BYTES: usize = 4096;

/// A write pays for the larger of the item before and after it. A failed condition pays too.
pub(super) fn write(before_bytes: usize, after_bytes: usize) -> u64 {
    2 * before_bytes.max(after_bytes).div_ceil(WRITE_UNIT_BYTES).max(1) as u64
}

/// A miss pays too.
pub(super) fn read(bytes: usize, consistent: bool) -> u64 {
    (1 + u64::from(consistent)) * bytes.div_ceil(READ_UNIT_BYTES).max(1) as u64
}
