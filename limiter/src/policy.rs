//! The six windows, and the caps on them.

use std::fmt;

use crate::{Error, ErrorKind};

/// A window that a [`Policy`] can cap. Each starts at a multiple of its length since the epoch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Window {
    /// 60 seconds.
    PerMin,
    /// 600 seconds.
    Per10Min,
    /// 3,600 seconds.
    PerHour,
    /// 86,400 seconds.
    PerDay,
    /// 604,800 seconds.
    PerWeek,
    /// 2,592,000 seconds: 30 days, not a calendar month.
    PerMonth,
}

impl Window {
    /// Every window, smallest first.
    pub const ALL: &[Self] =
        &[Self::PerMin, Self::Per10Min, Self::PerHour, Self::PerDay, Self::PerWeek, Self::PerMonth];

    /// The name that table items and reports use, such as `perMin`.
    pub const fn name(self) -> &'static str {
        match self {
            Self::PerMin => "perMin",
            Self::Per10Min => "per10Min",
            Self::PerHour => "perHour",
            Self::PerDay => "perDay",
            Self::PerWeek => "perWeek",
            Self::PerMonth => "perMonth",
        }
    }

    /// The window with this [`name`](Self::name).
    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|window| window.name() == name)
    }

    /// The length in milliseconds.
    #[inline]
    pub const fn length_ms(self) -> u64 {
        1_000
            * match self {
                Self::PerMin => 60,
                Self::Per10Min => 600,
                Self::PerHour => 3_600,
                Self::PerDay => 86_400,
                Self::PerWeek => 604_800,
                Self::PerMonth => 2_592_000,
            }
    }
}

impl fmt::Display for Window {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// Caps on any of the windows. An absent or zero cap is not enforced and not counted.
///
/// ```
/// use ratetwin_limiter::{Policy, Window};
///
/// let policy = Policy::new().with(Window::PerDay, 100).with(Window::PerMin, 5);
/// assert_eq!(policy.caps().next(), Some((Window::PerMin, 5)));
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Policy {
    caps: [u64; Window::ALL.len()],
}

impl Policy {
    /// A policy that caps nothing.
    pub const fn new() -> Self {
        Self { caps: [0; Window::ALL.len()] }
    }

    /// A policy from configuration: each window's [`name`](Window::name), with its cap.
    ///
    /// Whatever would leave a limit off by accident is refused: a cap of 0, an unknown or repeated name,
    /// or no caps at all.
    ///
    /// ```
    /// use ratetwin_limiter::{Policy, Window};
    ///
    /// assert_eq!(Policy::from_caps([("perMin", 5)])?, Policy::new().with(Window::PerMin, 5));
    /// assert!(Policy::from_caps([("perMin", 5), ("perDay", 0)]).is_err());
    /// # Ok::<(), ratetwin_limiter::Error>(())
    /// ```
    pub fn from_caps(caps: impl IntoIterator<Item = (impl AsRef<str>, u64)>) -> Result<Self, Error> {
        let invalid = |message: String| Err(Error::not_counted(ErrorKind::InvalidConfig, message));
        let mut policy = Self::new();
        for (name, cap) in caps {
            let name = name.as_ref();
            policy = match Window::from_name(name) {
                None => {
                    let names: Vec<_> = Window::ALL.iter().map(|window| window.name()).collect();
                    return invalid(format!("there is no window {name:?}; there are {}", names.join(", ")));
                }
                Some(_) if cap == 0 => {
                    return invalid(format!(
                        "the cap of {name} is 0; give at least 1, or leave the window out"
                    ));
                }
                Some(window) if policy.cap(window).is_some() => {
                    return invalid(format!("{name} is capped twice"));
                }
                Some(window) => policy.with(window, cap),
            };
        }
        if policy == Self::new() { invalid("the policy caps no window".into()) } else { Ok(policy) }
    }

    /// This policy with `window` capped at `cap`. A cap of 0 lifts the cap.
    #[must_use]
    pub const fn with(mut self, window: Window, cap: u64) -> Self {
        self.caps[window as usize] = cap;
        self
    }

    /// The cap on `window`, if it has one.
    #[inline]
    pub fn cap(&self, window: Window) -> Option<u64> {
        Some(self.caps[window as usize]).filter(|&cap| cap > 0)
    }

    /// The capped windows with their caps, smallest window first.
    #[inline]
    pub fn caps(&self) -> impl Iterator<Item = (Window, u64)> + Clone + use<> {
        Window::ALL.iter().copied().zip(self.caps).filter(|&(_, cap)| cap > 0)
    }
}
