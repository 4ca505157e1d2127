//! A policy as a scenario writes it, where a zero cap differs from an absent one.

use ratetwin_limiter::{Policy, Window};
use serde::{Deserialize, Serialize};

macro_rules! caps {
    ($($field:ident $name:literal $window:ident,)*) => {
        /// A cap for each window. An absent or zero one is not enforced and not counted.
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
        #[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
        #[serde(default, deny_unknown_fields)]
        pub(crate) struct Caps {
            $(#[serde(rename = $name, skip_serializing_if = "Option::is_none")] $field: Option<u32>,)*
        }

        const WINDOWS: [Window; 6] = [$(Window::$window,)*];

        impl Caps {
            pub(crate) fn set(&mut self, window: Window, cap: Option<u32>) {
                match window {
                    $(Window::$window => self.$field = cap,)*
                    _ => {}
                }
            }

            /// Each window's cap or 0, smallest window first.
            #[inline]
            fn by_window(self) -> [u32; WINDOWS.len()] {
                [$(self.$field.unwrap_or(0),)*]
            }

            /// The caps as written, zero ones included, smallest window first.
            pub(crate) fn written(self) -> impl Iterator<Item = (Window, u32)> + Clone {
                [$((Window::$window, self.$field),)*].into_iter().filter_map(|(window, cap)| Some((window, cap?)))
            }
        }
    };
}

caps! {
    per_min "perMin" PerMin,
    per_10_min "per10Min" Per10Min,
    per_hour "perHour" PerHour,
    per_day "perDay" PerDay,
    per_week "perWeek" PerWeek,
    per_month "perMonth" PerMonth,
}

impl Caps {
    /// The caps that are enforced, smallest window first.
    #[inline]
    pub(crate) fn enforced(self) -> impl Iterator<Item = (Window, u64)> + Clone {
        let caps = self.by_window();
        let mut left = caps.iter().rev().fold(0_u8, |bits, &cap| bits << 1 | u8::from(cap > 0));
        std::iter::from_fn(move || {
            let nth = left.trailing_zeros() as usize;
            left &= left.wrapping_sub(1);
            Some((*WINDOWS.get(nth)?, u64::from(caps[nth])))
        })
    }

    pub(crate) fn policy(self) -> Policy {
        self.enforced().fold(Policy::new(), |policy, (window, cap)| policy.with(window, cap))
    }
}
