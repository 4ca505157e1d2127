//! The backend that the harness supplies to a subject, for as long as a session lasts.

use std::future::poll_fn;
use std::path::Path;
use std::pin::pin;
use std::sync::{Arc, OnceLock};
use std::task::Poll;
use std::time::Duration;

#[cfg(feature = "dynamodb")]
use ratetwin_mock::dynamodb::{Counters, DynamoDb, Server};
#[cfg(feature = "redis")]
use ratetwin_mock::redis::Redis;
#[cfg(feature = "tcp")]
use ratetwin_mock::tcp::Tcp;
use ratetwin_mock::{Control, Moment};
use tempfile::TempDir;
use tokio::time::{sleep, timeout};

use super::scheduler::Scheduler;
use super::{Call, Job, OnRealClock, RunError, Setup, Transport, catch_future, in_time};
use crate::Error;
use crate::info::{Backend, SubjectInfo};
use crate::reply::Outcome;

/// Which backend, and how the subject reaches it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Supply {
    Nothing,
    #[cfg(feature = "dynamodb")]
    DynamoDb,
    #[cfg(feature = "dynamodb")]
    Counters,
    #[cfg(feature = "dynamodb")]
    DynamoDbOnLoopback,
    #[cfg(feature = "redis")]
    Redis,
    #[cfg(feature = "tcp")]
    Tcp,
}

impl Supply {
    /// The way to serve a backend to another process.
    pub(crate) fn on_loopback(backend: Option<Backend>) -> Result<Self, Error> {
        match backend {
            None => Ok(Self::Nothing),
            #[cfg(feature = "dynamodb")]
            Some(Backend::DynamoDb) => Ok(Self::DynamoDbOnLoopback),
            #[cfg(feature = "redis")]
            Some(Backend::Redis) => Ok(Self::Redis),
            #[cfg(feature = "tcp")]
            Some(Backend::Tcp) => Ok(Self::Tcp),
            #[allow(unreachable_patterns, reason = "it is reached when a feature is off")]
            Some(_) => {
                Err(Error::new("the adapter's backend needs ratetwin's `dynamodb`, `redis` or `tcp` feature"))
            }
        }
    }
}

#[derive(Default)]
pub(crate) struct Supplied {
    control: Option<Arc<dyn Control>>,
    endpoint: Option<String>,
    scratch: OnceLock<Result<TempDir, String>>,
    #[cfg(feature = "dynamodb")]
    dynamodb: Option<(DynamoDb, aws_sdk_dynamodb::Client)>,
    #[cfg(feature = "dynamodb")]
    counters: Option<Counters>,
    #[cfg(feature = "dynamodb")]
    _server: Option<Server>,
    #[cfg(feature = "redis")]
    redis: Option<Redis>,
    #[cfg(feature = "tcp")]
    tcp: Option<Tcp>,
}

impl Supplied {
    /// Starts the backend, as the subject's profile wants it.
    #[cfg_attr(not(feature = "redis"), allow(unused_variables))]
    pub(crate) fn start(supply: Supply, info: &SubjectInfo) -> Result<Self, Error> {
        Ok(match supply {
            Supply::Nothing => Self::default(),
            #[cfg(feature = "dynamodb")]
            Supply::DynamoDb => {
                let mock = DynamoDb::gated();
                let client = mock.client();
                Self { control: Some(mock.control()), dynamodb: Some((mock, client)), ..Self::default() }
            }
            #[cfg(feature = "dynamodb")]
            Supply::Counters => {
                let counters = Counters::gated();
                Self { control: Some(counters.control()), counters: Some(counters), ..Self::default() }
            }
            #[cfg(feature = "dynamodb")]
            Supply::DynamoDbOnLoopback => {
                let mock = DynamoDb::gated();
                let server = mock
                    .serve(0)
                    .map_err(|error| Error::new(format!("cannot serve the DynamoDB mock: {error}")))?;
                Self {
                    control: Some(mock.control()),
                    endpoint: Some(server.url()),
                    _server: Some(server),
                    ..Self::default()
                }
            }
            #[cfg(feature = "redis")]
            Supply::Redis => {
                let builder =
                    Redis::builder().real_clock(info.profile.real_clock).cluster(info.profile.cluster);
                let redis = builder.gated().map_err(|error| Error::new(error.to_string()))?;
                if let Some(problem) = redis.clock_problem() {
                    return Err(Error::new(format!(
                        "Redis's clock cannot be set, so its keys would not expire with the scenario: {problem}. \
                         To check all that needs no clock, declare `real_clock`"
                    )));
                }
                Self {
                    control: Some(redis.control()),
                    endpoint: Some(redis.url()),
                    redis: Some(redis),
                    ..Self::default()
                }
            }
            #[cfg(feature = "tcp")]
            Supply::Tcp => {
                let unnamed =
                    "the `backend` \"tcp\" needs a `server` in the profile, such as \"127.0.0.1:5432\"";
                let server = info.server.as_deref().ok_or_else(|| Error::new(unnamed))?;
                let tcp = Tcp::gated(server).map_err(|error| Error::new(error.to_string()))?;
                Self {
                    control: Some(tcp.control()),
                    endpoint: Some(format!("tcp://{}", tcp.address())),
                    tcp: Some(tcp),
                    ..Self::default()
                }
            }
        })
    }

    /// Follows an adapter that has started its server again, perhaps on another port.
    #[cfg_attr(not(feature = "tcp"), allow(unused_variables))]
    pub(crate) fn redirect(&self, server: &str) -> Result<(), RunError> {
        #[cfg(feature = "tcp")]
        if let Some(tcp) = &self.tcp {
            tcp.redirect(server).map_err(|error| RunError::Unusable(error.to_string()))?;
        }
        Ok(())
    }

    /// Empties the backend and sets it up for the job. Then runs `opening`, with its requests let straight through.
    pub(crate) async fn open<T>(&self, job: &Job<'_>, opening: impl Future<Output = T>) -> T {
        let Some(control) = &self.control else { return opening.await };
        #[cfg(feature = "redis")]
        self.redis.iter().for_each(Redis::drain);
        control.restart(job.scenario.table, Moment { elapsed_ms: 0, wall_ms: job.start_ms });
        self.without_gate(opening).await
    }

    async fn without_gate<T>(&self, work: impl Future<Output = T>) -> T {
        let Some(control) = &self.control else { return work.await };
        let mut work = pin!(work);
        let admitting = poll_fn(|context| {
            let poll = work.as_mut().poll(context);
            while let Poll::Ready((request, _)) = control.poll_arrival(context) {
                control.admit(request, None);
            }
            poll
        });
        admitting.await
    }

    /// Runs the scenario's steps. `setups` holds the clocks that the clients read, if they are in this process.
    pub(crate) async fn play(&self, job: &Job<'_>, setups: &[Setup], transport: &dyn Transport) {
        if transport.info().is_in_real_time(job.scenario) {
            let send = async |calls: &[Call<'_>]| {
                let sent =
                    timeout(transport.timeout(Duration::ZERO), catch_future(transport.send(calls))).await;
                sent.map_or(vec![Outcome::Hung], |sent| {
                    sent.unwrap_or_else(|panic| vec![Outcome::Crashed(panic)])
                })
            };
            let mut store = OnRealClock { setups, sleep: async |nap| sleep(nap).await, send };
            return self.without_gate(in_time(job, transport.info(), &mut store)).await;
        }
        job.watch.journal().opened = true;
        Scheduler::new(job, self.control.as_deref(), setups, transport).run().await;
    }

    /// A backend that died, or a folder that cannot be made, is no fault of the subject's.
    pub(crate) fn check_health(&self) -> Result<(), RunError> {
        if let Some(Err(cause)) = self.scratch.get() {
            return Err(RunError::Unusable(cause.clone()));
        }
        #[cfg(feature = "redis")]
        if let Some(failure) = self.redis.as_ref().and_then(Redis::failure) {
            return Err(RunError::Unusable(format!("the harness's Redis failed: {failure}")));
        }
        #[cfg(feature = "tcp")]
        if let Some(failure) = self.tcp.as_ref().and_then(Tcp::failure) {
            return Err(RunError::Unusable(failure.to_string()));
        }
        Ok(())
    }

    pub(crate) fn endpoint(&self) -> Option<String> {
        self.endpoint.clone()
    }

    pub(crate) fn scratch_dir(&self) -> &Path {
        let make = || {
            let made = tempfile::Builder::new().prefix("ratetwin-").tempdir();
            made.map_err(|error| format!("cannot make a temporary folder: {error}; see TMPDIR"))
        };
        self.scratch.get_or_init(make).as_ref().unwrap_or_else(|cause| panic!("{cause}")).path()
    }

    pub(crate) fn has_scratch_dir(&self) -> bool {
        self.scratch.get().is_some()
    }

    #[cfg(feature = "tcp")]
    pub(crate) fn tcp(&self) -> Option<&Tcp> {
        self.tcp.as_ref()
    }

    #[cfg(feature = "dynamodb")]
    pub(crate) fn dynamodb(&self) -> (&DynamoDb, &aws_sdk_dynamodb::Client) {
        let (mock, client) =
            self.dynamodb.as_ref().expect("this subject was not described with `on_dynamodb()`");
        (mock, client)
    }

    #[cfg(feature = "dynamodb")]
    pub(crate) fn counters(&self) -> &Counters {
        self.counters.as_ref().expect("this subject was not described with `on_dynamodb_counters()`")
    }
}
