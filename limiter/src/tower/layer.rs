//! The layer and its settings.

use std::fmt;
use std::sync::Arc;

use http::request::Parts;
use tower::Layer;

use super::RateLimit;
use super::caller::Caller;
use super::fields::Limits;
use super::forwarded::Proxies;
use super::route::{Check, Route};
use crate::{AsyncLimiter, AsyncStore, Clock, Error, Failsafe, Limiter, Policy, Store, StoreLimiter};

/// Limits the requests to an HTTP service. A caller is known by its address, unless [`key`](Self::key) is set.
///
/// Each constructor takes a name and a [`Failsafe`], or an `Arc` of one that several routes share. Layers
/// with different names count apart. The name also shows in the `RateLimit` fields.
///
/// A refusal is a 429 with `Retry-After`. A check that fails closed is a 503, and a request with neither a
/// key nor an address is a 500. Each has the default of the service's body type, which is empty. A gRPC
/// call gets gRPC's own status in place of each.
///
/// ```
/// use ratetwin_limiter::tower::RateLimitLayer;
/// use ratetwin_limiter::{Failsafe, MemoryLimiter, Policy, Window};
///
/// let policy = Policy::new().with(Window::PerMin, 5);
/// let layer = RateLimitLayer::new("login", Failsafe::closed(MemoryLimiter::new()), policy)
///     .behind_proxies("X-Forwarded-For", ["10.0.0.0/8"])?;
/// # Ok::<(), ratetwin_limiter::Error>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct RateLimitLayer(Arc<Route>);

impl RateLimitLayer {
    /// A layer on a [`Limiter`], such as [`MemoryLimiter`](crate::MemoryLimiter).
    pub fn new<L: Limiter + 'static, C: Clock + 'static>(
        name: &str,
        limiter: impl Into<Arc<Failsafe<L, C>>>,
        policy: Policy,
    ) -> Self {
        let limiter = limiter.into();
        let check = Check::Sync(Arc::new(move |key| limiter.check_with_quota(key, &policy).into()));
        Self::with(check, Limits::of_policy(name, &policy))
    }

    /// A layer on an [`AsyncLimiter`], such as the one on DynamoDB.
    pub fn new_async<L: AsyncLimiter + 'static, C: Clock + 'static>(
        name: &str,
        limiter: impl Into<Arc<Failsafe<L, C>>>,
        policy: Policy,
    ) -> Self {
        let limiter = limiter.into();
        let check = Check::Async(Arc::new(move |key| {
            let limiter = Arc::clone(&limiter);
            Box::pin(async move { limiter.check_with_quota_async(&key, &policy).await.into() })
        }));
        Self::with(check, Limits::of_policy(name, &policy))
    }

    /// A layer on a [`Store`], whose window and limit are the policy. With SQLite, add [`blocking`](Self::blocking).
    pub fn on_store<S: Store + 'static, K: Clock + 'static, C: Clock + 'static>(
        name: &str,
        limiter: impl Into<Arc<Failsafe<StoreLimiter<S, K>, C>>>,
    ) -> Self {
        let limiter = limiter.into();
        let limits =
            Limits::of_store(name, limiter.limiter().limit(), limiter.limiter().store().window_length_ms());
        Self::with(Check::Sync(Arc::new(move |key| limiter.check(key).into())), limits)
    }

    /// A layer on an [`AsyncStore`], such as the one on Redis, whose window and limit are the policy.
    pub fn on_async_store<S: AsyncStore + 'static, K: Clock + 'static, C: Clock + 'static>(
        name: &str,
        limiter: impl Into<Arc<Failsafe<StoreLimiter<S, K>, C>>>,
    ) -> Self {
        let limiter = limiter.into();
        let limits =
            Limits::of_store(name, limiter.limiter().limit(), limiter.limiter().store().window_length_ms());
        let check = Check::Async(Arc::new(move |key| {
            let limiter = Arc::clone(&limiter);
            Box::pin(async move { limiter.check_async(&key).await.into() })
        }));
        Self::with(check, limits)
    }

    fn with(check: Check, limits: Limits) -> Self {
        let caller = Caller { key: None, proxies: None, ipv6_prefix: 64 };
        Self(Arc::new(Route { check, limits, caller, tells_when_allowed: true }))
    }

    fn change(mut self, change: impl FnOnce(&mut Route)) -> Self {
        change(Arc::make_mut(&mut self.0));
        self
    }

    /// Counts by what `key` returns, such as a user's name, and by the address where it returns `None`.
    /// A long key is [folded](crate::fold_key).
    ///
    /// Return only what an earlier layer has verified: a caller who may choose its key gets a new budget with each.
    pub fn key(self, key: impl Fn(&Parts) -> Option<String> + Send + Sync + 'static) -> Self {
        self.change(|route| route.caller.key = Some(Arc::new(key)))
    }

    /// Takes the address from `header` when the peer is one of `proxies`, each an address or a network such
    /// as `10.0.0.0/8`. The client is the last address there that is not one of them.
    ///
    /// `Forwarded` is read as in RFC 7239, and any other header as a list of addresses.
    pub fn behind_proxies(
        self,
        header: &str,
        proxies: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Result<Self, Error> {
        let proxies = Proxies::new(header, proxies)?;
        Ok(self.change(|route| route.caller.proxies = Some(proxies)))
    }

    /// How many leading bits of an IPv6 address name a caller. The default is 64, since one subscriber has at
    /// least such a network to choose from. At 128 or more, each address counts alone.
    pub fn ipv6_prefix(self, bits: u8) -> Self {
        self.change(|route| route.caller.ipv6_prefix = bits.min(128))
    }

    /// Leaves the `RateLimit` fields out of allowed responses.
    pub fn fields_on_refusal_only(self) -> Self {
        self.change(|route| route.tells_when_allowed = false)
    }

    /// Makes each check on Tokio's threads for blocking work, as a store on a file needs. It does nothing
    /// to an asynchronous limiter.
    pub fn blocking(self) -> Self {
        self.change(|route| route.check = route.check.clone().off_thread())
    }
}

impl<S> Layer<S> for RateLimitLayer {
    type Service = RateLimit<S>;

    fn layer(&self, inner: S) -> RateLimit<S> {
        RateLimit { inner, route: Arc::clone(&self.0) }
    }
}

impl fmt::Debug for RateLimitLayer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RateLimitLayer").field("limits", &self.0.limits).finish_non_exhaustive()
    }
}
