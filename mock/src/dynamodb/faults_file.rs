//! The file that sets up a mock: settings, tables and rules.

use std::fmt;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use serde::de::{Error as _, IgnoredAny};
use serde::{Deserialize, Deserializer};

use super::checked_list::checked_list;
use super::{DynamoDb, Rule, TableError};
use crate::Settings;
use crate::json::{self, Mistake};

const FORMAT: u64 = 1;
const MAX_BYTES: usize = 1 << 20;
const MAX_TABLES: usize = 100;

/// How a mock that runs by itself is set up. Read it from JSON, or build on the default, which is empty.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct FaultsFile {
    pub(super) seed: u64,
    pub(super) settings: Settings,
    pub(super) tables: Vec<Table>,
    pub(super) rules: Vec<Rule>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Table {
    name: String,
    hash_key: String,
    range_key: Option<String>,
    ttl_attribute: Option<String>,
}

impl Table {
    pub(super) fn create_in(&self, mock: &DynamoDb) -> Result<(), TableError> {
        mock.create_table(
            &self.name,
            &self.hash_key,
            self.range_key.as_deref(),
            self.ttl_attribute.as_deref(),
        )
    }
}

/// Read first and alone, so that a newer file is named as such and not faulted for its new fields.
#[derive(Deserialize)]
#[serde(expecting = "an object with \"format\": 1")]
struct Header {
    #[serde(rename = "format", deserialize_with = "known_format")]
    _format: (),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Contents {
    #[serde(rename = "format")]
    _format: IgnoredAny,
    seed: Option<u64>,
    settings: Option<Settings>,
    #[serde(default, deserialize_with = "tables")]
    tables: Vec<Table>,
    #[serde(default, deserialize_with = "rules")]
    rules: Vec<Rule>,
}

fn known_format<'de, D: Deserializer<'de>>(input: D) -> Result<(), D::Error> {
    match u64::deserialize(input)? {
        FORMAT => Ok(()),
        0 => Err(D::Error::custom(format!("there is no format 0, expected {FORMAT}"))),
        newer => Err(D::Error::custom(format!(
            "format {newer} is newer than this ratetwin, which reads format {FORMAT}: upgrade ratetwin"
        ))),
    }
}

/// Each is tried on a scratch mock, so that making the real one cannot fail.
fn tables<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<Table>, D::Error> {
    let (scratch, mut seen) = (DynamoDb::gated(), 0);
    checked_list(input, |table: &Table| {
        seen += 1;
        if seen > MAX_TABLES {
            return Err(format!("more than {MAX_TABLES} tables"));
        }
        table.create_in(&scratch).map_err(|error| error.to_string())
    })
}

fn rules<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<Rule>, D::Error> {
    checked_list(input, |rule: &Rule| {
        rule.contradiction().map_or(Ok(()), |cause| Err(format!("this rule can never fire: {cause}")))
    })
}

impl FaultsFile {
    /// Reads a JSON file of up to 1 MiB.
    pub fn read(path: impl AsRef<Path>) -> Result<Self, FaultsFileError> {
        let path = path.as_ref();
        let mut bytes = Vec::new();
        File::open(path)
            .and_then(|file| file.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes))
            .map_err(|error| FaultsFileError::new(format!("cannot be read: {error}")))
            .and_then(|_| Self::parse(&bytes))
            .map_err(|error| FaultsFileError { path: Some(path.to_owned()), ..error })
    }

    pub(super) fn parse(bytes: &[u8]) -> Result<Self, FaultsFileError> {
        if bytes.len() > MAX_BYTES {
            return Err(FaultsFileError::new(format!("a faults file may have {MAX_BYTES} bytes at most")));
        }
        if bytes.starts_with(b"\xFF\xFE") || bytes.starts_with(b"\xFE\xFF") {
            return Err(FaultsFileError::new("the text is UTF-16: save it as UTF-8".into()));
        }
        let bytes = bytes.strip_prefix("\u{FEFF}".as_bytes()).unwrap_or(bytes);
        // The full reading words a syntax error better than this one, which skips.
        if let Some(error) = json::read::<Header>(bytes, &[]).err().filter(|mistake| !mistake.is_syntax) {
            return Err(FaultsFileError::in_json(error));
        }
        let contents: Contents = json::read(bytes, &[]).map_err(FaultsFileError::in_json)?;
        Ok(Self {
            seed: contents.seed.unwrap_or_default(),
            settings: contents.settings.unwrap_or_default(),
            tables: contents.tables,
            rules: contents.rules,
        })
    }

    /// Sets stale reads, TTL deletion and partitions.
    #[must_use]
    pub fn settings(self, settings: Settings) -> Self {
        Self { settings, ..self }
    }

    /// Sets the seed from which rules with a probability draw.
    #[must_use]
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Adds a rule after the others.
    #[must_use]
    pub fn rule(mut self, rule: Rule) -> Self {
        self.rules.push(rule);
        self
    }
}

impl FromStr for FaultsFile {
    type Err = FaultsFileError;

    fn from_str(json: &str) -> Result<Self, FaultsFileError> {
        Self::parse(json.as_bytes())
    }
}

/// What is wrong with a faults file, and where.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FaultsFileError {
    path: Option<PathBuf>,
    line_and_column: Option<(usize, usize)>,
    cause: String,
}

impl FaultsFileError {
    fn new(cause: String) -> Self {
        Self { path: None, line_and_column: None, cause }
    }

    fn in_json(Mistake { line, column, cause, .. }: Mistake) -> Self {
        // The cause can quote the file, whose control characters must not reach a terminal.
        let printable = |c: char| if c.is_control() { c.escape_default().to_string() } else { c.to_string() };
        Self {
            path: None,
            line_and_column: Some((line, column)),
            cause: cause.chars().map(printable).collect(),
        }
    }
}

impl fmt::Display for FaultsFileError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.path, self.line_and_column) {
            (Some(path), Some((line, column))) => write!(f, "{}:{line}:{column}: ", path.display())?,
            (Some(path), None) => write!(f, "{}: ", path.display())?,
            (None, Some((line, column))) => write!(f, "line {line}, column {column}: ")?,
            (None, None) => {}
        }
        f.write_str(&self.cause)
    }
}

impl std::error::Error for FaultsFileError {}
