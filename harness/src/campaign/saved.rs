//! Scenarios from disk: scenario files, folders of them, and raw fuzzer inputs.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::generate::Generator;
use crate::info::SubjectInfo;
use crate::scenario::read_limited;
use crate::{Error, Scenario};

/// Also ends a walk through a link that loops.
const MAX_FOLDER_DEPTH: usize = 16;
const ARTIFACT_PREFIXES: &[&str] = &["crash-", "timeout-", "oom-", "leak-", "slow-unit-", "minimized-from-"];

/// A scenario to replay, and where it came from.
#[derive(Clone, Debug)]
pub struct Saved {
    pub(super) path: Option<PathBuf>,
    content: Content,
}

#[derive(Clone, Debug)]
enum Content {
    Scenario(Arc<Scenario>),
    /// What these stand for depends on the subject.
    Bytes(Vec<u8>),
}

impl Saved {
    /// Reads a file, or in order of name every `.json` file and fuzzer input under a folder,
    /// other than JSON reports.
    ///
    /// A file is a fuzzer input if it is named as libFuzzer names them, or ends in `.bin`.
    pub fn load(path: impl AsRef<Path>) -> Result<Vec<Self>, Error> {
        let mut found = Vec::new();
        load_into(path.as_ref(), 0, &mut found)?;
        Ok(found)
    }

    /// A fuzzer input, which the generator turns into a scenario for each subject.
    pub fn from_bytes(bytes: &[u8]) -> Self {
        Self { path: None, content: Content::Bytes(bytes.into()) }
    }

    /// The file that it was read from.
    pub fn path(&self) -> Option<&Path> {
        self.path.as_deref()
    }

    /// The scenario, unless this is a fuzzer input.
    pub fn scenario(&self) -> Option<&Scenario> {
        match &self.content {
            Content::Scenario(scenario) => Some(scenario),
            Content::Bytes(_) => None,
        }
    }

    pub(super) fn name(&self) -> String {
        self.path().map_or_else(|| "a scenario".into(), |path| path.display().to_string())
    }

    pub(super) fn for_subject(&self, info: &SubjectInfo) -> Arc<Scenario> {
        match &self.content {
            Content::Scenario(scenario) => Arc::clone(scenario),
            Content::Bytes(bytes) => Arc::new(Generator::new(info.clone(), None).decode(bytes)),
        }
    }
}

impl From<Scenario> for Saved {
    fn from(scenario: Scenario) -> Self {
        Self { path: None, content: Content::Scenario(Arc::new(scenario)) }
    }
}

fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|own| own.eq_ignore_ascii_case(extension))
}

fn is_fuzzer_input(path: &Path) -> bool {
    let name = path.file_name().map(|name| name.to_string_lossy()).unwrap_or_default();
    let is_hash = name.len() == 40 && name.bytes().all(|byte| byte.is_ascii_hexdigit());
    let is_artifact =
        path.extension().is_none() && ARTIFACT_PREFIXES.iter().any(|prefix| name.starts_with(prefix));
    is_hash || is_artifact || has_extension(path, "bin")
}

/// A JSON report is often written to the folder that failures are saved in.
fn is_report(bytes: &[u8]) -> bool {
    type Fields = std::collections::BTreeMap<String, serde::de::IgnoredAny>;
    serde_json::from_slice::<Fields>(bytes)
        .is_ok_and(|fields| fields.contains_key("verdict") && fields.contains_key("subjects"))
}

fn load_into(path: &Path, depth: usize, found: &mut Vec<Saved>) -> Result<(), Error> {
    if !path.is_dir() {
        let bytes = read_limited(path)?;
        let content = if is_fuzzer_input(path) {
            Content::Bytes(bytes)
        } else if depth > 0 && is_report(&bytes) {
            return Ok(());
        } else {
            Content::Scenario(Arc::new(Scenario::from_file_bytes(path, &bytes)?))
        };
        found.push(Saved { path: Some(path.into()), content });
        return Ok(());
    }
    if depth == MAX_FOLDER_DEPTH {
        return Err(Error::new(format!(
            "{}: folders nest deeper than the limit of {MAX_FOLDER_DEPTH}",
            path.display()
        )));
    }
    let entries = fs::read_dir(path)
        .and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>, _>>());
    let mut entries =
        entries.map_err(|error| Error::new(format!("cannot read {}: {error}", path.display())))?;
    entries.sort();
    let is_hidden =
        |entry: &Path| entry.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
    let is_wanted = |entry: &&PathBuf| {
        !is_hidden(entry) && (entry.is_dir() || has_extension(entry, "json") || is_fuzzer_input(entry))
    };
    entries.iter().filter(is_wanted).try_for_each(|entry| load_into(entry, depth + 1, found))
}
