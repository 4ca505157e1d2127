//! Describing a Rust subject with closures.

use std::fmt;
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;

use super::Subject;
use super::bare::Bare;
use super::instances::OFFERED;
use super::session::{LocalSession, Opener};
use crate::info::{Amend, Driver, SubjectInfo};
use crate::reply::Outcome;
use crate::run::{Call, Setup, SharedCall, Supply};
use crate::scenario::Op;
use crate::{Ability, Error, Profile, Reply};

const OPS: usize = Op::Size as usize + 1;

type BlockingCall<S> = dyn Fn(&mut S, Call<'_>) -> Outcome + Send + Sync;
type SharedCalls<S> = [Option<Arc<dyn Fn(&S, Call<'_>) -> Outcome + Send + Sync>>; OPS];
/// Lends the instances to several threads, which only a function that knows them to be `Sync` can do.
type Lend<S> = fn(&SharedCalls<S>, &[S], &mut dyn FnMut(&SharedCall<'_>));
type AsyncOpen<S> = dyn for<'a> Fn(&'a Setup) -> LocalBoxFuture<'a, S> + Send + Sync;
type AsyncCall<S> = dyn for<'a> Fn(&'a S, Call<'a>) -> LocalBoxFuture<'a, Outcome> + Send + Sync;

/// The closures of a synchronous subject.
pub struct Blocking<S> {
    pub(super) open: Box<dyn Fn(&Setup) -> S + Send + Sync>,
    pub(super) calls: [Option<Box<BlockingCall<S>>>; OPS],
    pub(super) shared: SharedCalls<S>,
    pub(super) lend: Option<Lend<S>>,
}

/// The closures of an asynchronous subject.
pub struct Async<S> {
    pub(super) open: Box<AsyncOpen<S>>,
    pub(super) calls: [Option<Box<AsyncCall<S>>>; OPS],
}

/// A [`Subject`] being described. It needs `hit` or `check`, and the rest is optional.
///
/// Each closure gives anything that converts into a [`Reply`].
#[must_use]
pub struct SubjectBuilder<Closures> {
    closures: Closures,
    info: SubjectInfo,
    supply: Supply,
    counts: bool,
}

impl<Closures> SubjectBuilder<Closures> {
    fn start(info: SubjectInfo, closures: Closures) -> Self {
        Self { closures, info, supply: Supply::Nothing, counts: false }
    }

    fn offering(mut self, ability: Ability) -> Self {
        self.info.offer(ability);
        self
    }

    fn answering(mut self, op: Op) -> Self {
        self.counts |= op.is_attempt();
        op.ability().into_iter().fold(self, Self::offering)
    }

    #[cfg(any(feature = "dynamodb", feature = "redis", feature = "tcp"))]
    fn on(mut self, backend: crate::info::Backend, supply: Supply) -> Self {
        self.info.backend = Some(backend);
        Self { supply, ..self }
    }

    /// Declares how it differs from the contract on purpose.
    pub fn profile(mut self, profile: Profile) -> Self {
        self.info.profile = profile;
        self.info.other_prefixes = profile.other_prefixes.iter().map(|&prefix| prefix.into()).collect();
        self
    }

    /// Declares that `hit` honours [`Call::cost`].
    pub fn cost(self) -> Self {
        self.offering(Ability::Cost)
    }

    /// Declares that its bucket holds [`Setup::bucket_size`] tokens, which may then differ from the limit.
    pub fn bucket_size(self) -> Self {
        self.offering(Ability::BucketSize)
    }

    /// Declares that a refusal bars its key for [`Setup::block_ms`], after which the key is as new.
    pub fn block(self) -> Self {
        self.offering(Ability::Block)
    }

    /// Declares that instances opened for the same case share their counts.
    pub fn clients(self) -> Self {
        self.offering(Ability::Clients)
    }

    /// How many cases it gets when a campaign sets no budget, however long they take.
    pub fn default_cases(mut self, cases: u64) -> Self {
        self.info.default_cases = Some(cases);
        self
    }

    /// Caps generated floods and runs at this many calls, for a slow store. That hides larger faults.
    pub fn largest_case(mut self, calls: u32) -> Self {
        self.info.largest_case = Some(calls);
        self
    }

    /// Runs it on a real `redis-server` at [`Setup::redis_url`], under the scenario's clock and faults.
    #[cfg(feature = "redis")]
    pub fn on_redis(self) -> Self {
        self.on(crate::info::Backend::Redis, Supply::Redis)
    }

    /// Runs it on a server of your own, such as Postgres, through a proxy at [`Setup::tcp_address`] that
    /// brings the scenario's faults.
    ///
    /// `server` is like `127.0.0.1:5432`, `[::1]:5432` or `localhost:5432`. Any other host makes the run
    /// inconclusive. The server is never emptied, so keep each case's entries under [`Setup::namespace`].
    #[cfg(feature = "tcp")]
    pub fn on_tcp(mut self, server: impl fmt::Display) -> Self {
        self.info.server = Some(server.to_string());
        self.on(crate::info::Backend::Tcp, Supply::Tcp)
    }

    fn into_subject(self, opener: impl FnOnce(Closures) -> Opener) -> Subject {
        let Self { closures, info, supply, counts } = self;
        let (name, opener) = (info.name.clone(), opener(closures));
        let bare = Bare::new(&info, &opener).map(Arc::new);
        let connect = move |_: &_, amend: &Amend| {
            if !counts {
                return Err(Error::new(
                    "the subject has neither `hit` nor `check`, so there is nothing to check",
                ));
            }
            let mut amended = info.clone();
            amend(&mut amended).map_err(Error::new)?;
            if amended.backend != info.backend {
                return Err(Error::new("only an adapter's `backend` can be overridden"));
            }
            LocalSession::start(amended, supply, opener.clone())
        };
        Subject { name, start: Arc::new(connect), bare, replay_arguments: None }
    }
}

impl<S: 'static> SubjectBuilder<Blocking<S>> {
    pub(super) fn blocking(name: String, open: impl Fn(&Setup) -> S + Send + Sync + 'static) -> Self {
        let closures = Blocking {
            open: Box::new(open),
            calls: Default::default(),
            shared: Default::default(),
            lend: None,
        };
        Self::start(SubjectInfo::new(name, Driver::Blocking), closures)
    }

    fn with<R: Into<Reply>>(
        mut self,
        op: Op,
        call: impl Fn(&mut S, Call<'_>) -> R + Send + Sync + 'static,
    ) -> Self {
        self.closures.calls[op as usize] =
            Some(Box::new(move |store, arguments| call(store, arguments).into().0));
        self.closures.shared[op as usize] = None;
        self.answering(op)
    }

    fn with_shared<R: Into<Reply>>(
        mut self,
        op: Op,
        call: impl Fn(&S, Call<'_>) -> R + Send + Sync + 'static,
    ) -> Self
    where
        S: Sync,
    {
        let call = Arc::new(call);
        let lent = Arc::clone(&call);
        self = self.with(op, move |store, arguments| call(store, arguments));
        self.closures.shared[op as usize] =
            Some(Arc::new(move |store, arguments| lent(store, arguments).into().0));
        self.closures.lend = Some(|calls, stores, borrow| {
            borrow(&|call| calls[call.op() as usize].as_ref().expect(OFFERED)(&stores[call.client()], call));
        });
        self
    }

    /// Counts one attempt in the window of [`Setup::window_ms`].
    pub fn hit<R: Into<Reply>>(self, hit: impl Fn(&mut S, Call<'_>) -> R + Send + Sync + 'static) -> Self {
        self.with(Op::Hit, hit)
    }

    /// The same as [`hit`](Self::hit) for a store that threads share, so that real threads call it too.
    pub fn hit_shared<R: Into<Reply>>(self, hit: impl Fn(&S, Call<'_>) -> R + Send + Sync + 'static) -> Self
    where
        S: Sync,
    {
        self.with_shared(Op::Hit, hit)
    }

    /// Decides one attempt under [`Call::policy`], in place of `hit`.
    pub fn check<R: Into<Reply>>(
        self,
        check: impl Fn(&mut S, Call<'_>) -> R + Send + Sync + 'static,
    ) -> Self {
        self.with(Op::Check, check)
    }

    /// The same as [`check`](Self::check) for a limiter that threads share.
    pub fn check_shared<R: Into<Reply>>(
        self,
        check: impl Fn(&S, Call<'_>) -> R + Send + Sync + 'static,
    ) -> Self
    where
        S: Sync,
    {
        self.with_shared(Op::Check, check)
    }

    /// Gives the key's count, 0 for no hits, and changes nothing.
    pub fn peek<R: Into<Reply>>(self, peek: impl Fn(&mut S, Call<'_>) -> R + Send + Sync + 'static) -> Self {
        self.with(Op::Peek, peek)
    }

    /// Takes one hit back from the key's current window, never below 0, and moves no window.
    pub fn refund<R: Into<Reply>>(
        self,
        refund: impl Fn(&mut S, Call<'_>) -> R + Send + Sync + 'static,
    ) -> Self {
        self.with(Op::Refund, refund)
    }

    /// Drops that key alone.
    pub fn forget<R: Into<Reply>>(
        self,
        forget: impl Fn(&mut S, Call<'_>) -> R + Send + Sync + 'static,
    ) -> Self {
        self.with(Op::Forget, forget)
    }

    /// The same as [`peek`](Self::peek) for a store that threads share. See [`Ability::Overlap`].
    pub fn peek_shared<R: Into<Reply>>(self, peek: impl Fn(&S, Call<'_>) -> R + Send + Sync + 'static) -> Self
    where
        S: Sync,
    {
        self.with_shared(Op::Peek, peek)
    }

    /// The same as [`refund`](Self::refund) for a store that threads share. See [`Ability::Overlap`].
    pub fn refund_shared<R: Into<Reply>>(
        self,
        refund: impl Fn(&S, Call<'_>) -> R + Send + Sync + 'static,
    ) -> Self
    where
        S: Sync,
    {
        self.with_shared(Op::Refund, refund)
    }

    /// The same as [`forget`](Self::forget) for a store that threads share. See [`Ability::Overlap`].
    pub fn forget_shared<R: Into<Reply>>(
        self,
        forget: impl Fn(&S, Call<'_>) -> R + Send + Sync + 'static,
    ) -> Self
    where
        S: Sync,
    {
        self.with_shared(Op::Forget, forget)
    }

    /// Drops every key.
    pub fn reset<R: Into<Reply>>(self, reset: impl Fn(&mut S) -> R + Send + Sync + 'static) -> Self {
        self.with(Op::Reset, move |store, _| reset(store))
    }

    /// Gives the number of entries held.
    pub fn size<R: Into<Reply>>(self, size: impl Fn(&mut S) -> R + Send + Sync + 'static) -> Self {
        self.with(Op::Size, move |store, _| size(store))
    }
}

impl<S: 'static> SubjectBuilder<Async<S>> {
    pub(super) fn asynchronous(
        name: String,
        open: impl AsyncFn(&Setup) -> S + Send + Sync + 'static,
    ) -> Self {
        let open = Arc::new(open);
        let open: Box<AsyncOpen<S>> = Box::new(move |setup| {
            let open = Arc::clone(&open);
            async move { open(setup).await }.boxed_local()
        });
        Self::start(SubjectInfo::new(name, Driver::Futures), Async { open, calls: Default::default() })
            .offering(Ability::Burst)
            .offering(Ability::Overlap)
    }

    fn with<R: Into<Reply>>(
        mut self,
        op: Op,
        call: impl AsyncFn(&S, Call<'_>) -> R + Send + Sync + 'static,
    ) -> Self {
        let call = Arc::new(call);
        self.closures.calls[op as usize] = Some(Box::new(move |store, arguments| {
            let call = Arc::clone(&call);
            async move { call(store, arguments).await.into().0 }.boxed_local()
        }));
        self.answering(op)
    }

    /// Counts one attempt in the window of [`Setup::window_ms`].
    pub fn hit<R: Into<Reply>>(self, hit: impl AsyncFn(&S, Call<'_>) -> R + Send + Sync + 'static) -> Self {
        self.with(Op::Hit, hit)
    }

    /// Decides one attempt under [`Call::policy`], in place of `hit`.
    pub fn check<R: Into<Reply>>(
        self,
        check: impl AsyncFn(&S, Call<'_>) -> R + Send + Sync + 'static,
    ) -> Self {
        self.with(Op::Check, check)
    }

    /// Gives the key's count, 0 for no hits, and changes nothing.
    pub fn peek<R: Into<Reply>>(self, peek: impl AsyncFn(&S, Call<'_>) -> R + Send + Sync + 'static) -> Self {
        self.with(Op::Peek, peek)
    }

    /// Takes one hit back from the key's current window, never below 0, and moves no window.
    pub fn refund<R: Into<Reply>>(
        self,
        refund: impl AsyncFn(&S, Call<'_>) -> R + Send + Sync + 'static,
    ) -> Self {
        self.with(Op::Refund, refund)
    }

    /// Drops that key alone.
    pub fn forget<R: Into<Reply>>(
        self,
        forget: impl AsyncFn(&S, Call<'_>) -> R + Send + Sync + 'static,
    ) -> Self {
        self.with(Op::Forget, forget)
    }

    /// Drops every key.
    pub fn reset<R: Into<Reply>>(self, reset: impl AsyncFn(&S) -> R + Send + Sync + 'static) -> Self {
        self.with(Op::Reset, async move |store, _| reset(store).await)
    }

    /// Gives the number of entries held.
    pub fn size<R: Into<Reply>>(self, size: impl AsyncFn(&S) -> R + Send + Sync + 'static) -> Self {
        self.with(Op::Size, async move |store, _| size(store).await)
    }

    /// Runs it on the DynamoDB mock, through [`Setup::dynamodb_client`], with tokio's time virtual.
    #[cfg(feature = "dynamodb")]
    pub fn on_dynamodb(self) -> Self {
        self.on(crate::info::Backend::DynamoDb, Supply::DynamoDb)
    }

    /// The same on [`Setup::dynamodb_counters`], a plain map that spares the cost of the wire.
    #[cfg(feature = "dynamodb")]
    pub fn on_dynamodb_counters(self) -> Self {
        self.on(crate::info::Backend::DynamoDb, Supply::Counters)
    }
}

impl<S: 'static> From<SubjectBuilder<Blocking<S>>> for Subject {
    fn from(mut builder: SubjectBuilder<Blocking<S>>) -> Self {
        let Blocking { calls, shared, .. } = &builder.closures;
        let is_shared = |op: Op| shared[op as usize].is_some();
        let others = [Op::Peek, Op::Refund, Op::Forget];
        if others.into_iter().all(|op| is_shared(op) || calls[op as usize].is_none()) {
            builder.info.offer(Ability::Overlap);
        }
        if is_shared(builder.info.attempt()) {
            builder.info.offer(Ability::Burst);
        }
        builder.into_subject(|closures| Opener::Blocking(Arc::new(closures)))
    }
}

impl<S: 'static> From<SubjectBuilder<Async<S>>> for Subject {
    fn from(builder: SubjectBuilder<Async<S>>) -> Self {
        builder.into_subject(|closures| Opener::Async(Arc::new(closures)))
    }
}

impl<Closures> fmt::Debug for SubjectBuilder<Closures> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SubjectBuilder").field("name", &self.info.name).finish_non_exhaustive()
    }
}
