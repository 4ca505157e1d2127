//! Choices drawn from bytes. Zero bytes, and none at all, always make the simplest choice.

pub(super) struct Dice<'a>(&'a [u8]);

#[cfg(test)]
thread_local! {
    /// How many choices were made after their bytes had run out.
    pub(super) static STARVED: std::cell::Cell<u32> = const { std::cell::Cell::new(0) };
}

impl<'a> Dice<'a> {
    pub(super) fn new(bytes: &'a [u8]) -> Self {
        Self(bytes)
    }

    /// Sets the next `length` bytes apart, so that how many of them are used moves no later choice.
    #[inline]
    pub(super) fn split(&mut self, length: usize) -> Self {
        Self(self.0.split_off(..length.min(self.0.len())).unwrap_or_default())
    }

    #[inline]
    pub(super) fn byte(&mut self) -> u8 {
        #[cfg(test)]
        STARVED.set(STARVED.get() + u32::from(self.0.is_empty()));
        self.0.split_off_first().copied().unwrap_or(0)
    }

    /// A number below `bound`, which is at most 256.
    #[inline]
    pub(super) fn below(&mut self, bound: usize) -> usize {
        (usize::from(self.byte()) * bound) >> 8
    }

    /// True `chance` times in 256.
    #[inline]
    pub(super) fn chance(&mut self, chance: u8) -> bool {
        !self.byte() < chance
    }

    #[inline]
    pub(super) fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    /// A number from 0 to `most`.
    #[inline]
    pub(super) fn up_to(&mut self, most: u64) -> u64 {
        let fraction = u32::from_le_bytes([self.byte(), self.byte(), self.byte(), self.byte()]);
        ((u128::from(fraction) * (u128::from(most) + 1)) >> 32) as u64
    }

    /// A number from 1 to `most`, with every order of magnitude as likely.
    pub(super) fn any_magnitude(&mut self, most: u64) -> u64 {
        let bits = self.below(most.max(1).ilog2() as usize + 1);
        ((1 << bits) + self.up_to((1 << bits) - 1)).min(most.max(1))
    }

    /// `value`, or one more or less.
    #[inline]
    pub(super) fn beside(&mut self, value: u64) -> u64 {
        value.saturating_add_signed(self.pick(&[0, 1, -1]))
    }
}
