//! The thing under test, and how an author describes one.

#[doc(hidden)]
pub mod bare;
mod builder;
mod instances;
mod session;

use std::ffi::OsString;
use std::fmt;
use std::sync::Arc;

pub use builder::{Async, Blocking, SubjectBuilder};

use crate::Error;
use crate::info::{Amend, SubjectInfo};
use crate::run::{Connect, Session, Setup, Timeouts};
use crate::text::shell_word;

type Start = dyn Fn(&Timeouts, &Amend) -> Result<Box<dyn Session>, Error> + Send + Sync;

/// A store or limiter that the harness can open afresh for each case.
///
/// ```
/// use ratetwin::{Campaign, Subject};
/// use ratetwin_limiter::{MemoryStore, Store};
///
/// let subject = Subject::new("memory", |setup| MemoryStore::new(setup.window_ms()).unwrap())
///     .hit(|store, call| store.hit(call.key(), call.now()));
/// Campaign::new().cases(100).check(subject).assert_passed();
/// ```
#[derive(Clone)]
pub struct Subject {
    name: String,
    start: Arc<Start>,
    bare: Option<Arc<bare::Bare>>,
    /// What names it on the command line, each word quoted for a shell.
    pub(crate) replay_arguments: Option<Vec<String>>,
}

impl Subject {
    /// Starts to describe a synchronous subject. `open` makes an empty one.
    #[expect(clippy::new_ret_no_self, reason = "the builder is what every description starts with")]
    pub fn new<S: 'static>(
        name: impl Into<String>,
        open: impl Fn(&Setup) -> S + Send + Sync + 'static,
    ) -> SubjectBuilder<Blocking<S>> {
        SubjectBuilder::blocking(name.into(), open)
    }

    /// Starts to describe an asynchronous subject, whose calls may overlap. It runs on tokio.
    pub fn new_async<S: 'static>(
        name: impl Into<String>,
        open: impl AsyncFn(&Setup) -> S + Send + Sync + 'static,
    ) -> SubjectBuilder<Async<S>> {
        SubjectBuilder::asynchronous(name.into(), open)
    }

    /// A store in any language: a program and its arguments, which speak the adapter protocol.
    pub fn command(command: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        let command: Vec<OsString> = command.into_iter().map(Into::into).collect();
        let words: Vec<String> = command.iter().map(|word| word.to_string_lossy().into_owned()).collect();
        let arguments = ["--"].into_iter().chain(words.iter().map(String::as_str)).map(shell_word).collect();
        Self::external(words.join(" "), Some(arguments), move |timeouts, amend| {
            crate::adapter::connect(&command, timeouts, amend)
        })
    }

    pub(crate) fn external(
        name: String,
        replay_arguments: Option<Vec<String>>,
        start: impl Fn(&Timeouts, &Amend) -> Result<Box<dyn Session>, Error> + Send + Sync + 'static,
    ) -> Self {
        Self { name, replay_arguments, start: Arc::new(start), bare: None }
    }

    /// Says that the `ratetwin` command knows this subject by its name, so that reports can print
    /// the command that replays a failure.
    #[must_use]
    pub fn built_in(self) -> Self {
        Self { replay_arguments: Some(vec!["--subject".into(), shell_word(&self.name)]), ..self }
    }

    /// The same subject with these fields of its profile overridden. They are a JSON object, as an adapter
    /// would write it. With another `algorithm`, the fields that chose a variant of the old one are dropped.
    ///
    /// ```
    /// let subject = ratetwin::Subject::command(["node", "adapter.js"]);
    /// assert!(subject.clone().overriding(r#"{"algorithm": "gcra"}"#).is_ok());
    /// assert!(subject.overriding(r#"{"algorithm": "bucket"}"#).is_err());
    /// ```
    pub fn overriding(self, profile: &str) -> Result<Self, Error> {
        let fields = serde_json::from_str(profile).map_err(|error| {
            Error::new(format!(r#"a profile is a JSON object, such as {{"algorithm":"gcra"}}: {error}"#))
        })?;
        SubjectInfo::new("", crate::info::Driver::Adapter).declare(&fields).map_err(Error::new)?;
        let option = ["--profile".into(), shell_word(&serde_json::Value::from(fields.clone()).to_string())];
        let replay_arguments = self.replay_arguments.as_ref().map(|words| {
            let (earlier, rest) =
                words.split_at(2 * words.chunks(2).take_while(|it| it[0] == option[0]).count());
            [earlier, &option, rest].concat()
        });
        Ok(Self { replay_arguments, ..self.amended(move |info| info.redeclare(&fields)) })
    }

    pub(crate) fn amended(
        self,
        first: impl Fn(&mut SubjectInfo) -> Result<(), String> + Send + Sync + 'static,
    ) -> Self {
        let (start, first) = (self.start, Arc::new(first));
        let start: Arc<Start> =
            Arc::new(move |timeouts, then| start(timeouts, &|info| first(info).and_then(|()| then(info))));
        Self { start, bare: None, ..self }
    }

    pub(crate) fn connect(&self) -> Arc<Connect> {
        let start = Arc::clone(&self.start);
        Arc::new(move |timeouts| start(timeouts, &|_| Ok(())))
    }

    /// Its closures, if it is written in Rust, needs no backend and has no field overridden.
    #[doc(hidden)]
    pub fn __bare(&self) -> Option<&bare::Bare> {
        self.bare.as_deref()
    }

    /// Its name. An adapter's is its command until it has greeted.
    pub fn name(&self) -> &str {
        &self.name
    }
}

impl From<&Subject> for Subject {
    fn from(subject: &Subject) -> Self {
        subject.clone()
    }
}

impl fmt::Debug for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Subject").field("name", &self.name).finish_non_exhaustive()
    }
}
