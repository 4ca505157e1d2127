//! Where a module's tests save scenarios, and where they look for those of the fuzzer and for waivers.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::EVERYTHING;
use crate::scenario::read_limited;
use crate::{Error, FAILURES_FOLDER, Saved};

const MANIFEST: &str = "Cargo.toml";
const FUZZ_CRATE: &str = "fuzz";
const WAIVED: &str = "waived";

pub(super) struct Folders {
    subject: String,
    /// It has a folder for each test, unless the campaign chose it.
    module: PathBuf,
    is_chosen: bool,
    /// Where the fuzzer may have saved. Other subjects' scenarios are there too.
    shared: Vec<PathBuf>,
}

fn named_folder() -> Option<PathBuf> {
    std::env::var_os("RATETWIN_SAVE").filter(|folder| !folder.is_empty()).map(PathBuf::from)
}

/// `cargo fuzz run` stays in the folder that it was started from, which can be anywhere in a crate.
pub(crate) fn fuzzers_folder() -> PathBuf {
    named_folder().unwrap_or_else(|| {
        let here = std::env::current_dir().unwrap_or_default();
        let crate_dir = here.ancestors().find(|folder| folder.join(MANIFEST).is_file());
        crate_dir.filter(|&folder| folder != here).unwrap_or(Path::new("")).join(FAILURES_FOLDER)
    })
}

fn is_workspace(folder: &Path) -> bool {
    let manifest = fs::read_to_string(folder.join(MANIFEST)).unwrap_or_default();
    manifest.lines().any(|line| line.trim_start().starts_with("[workspace"))
}

impl Folders {
    pub(super) fn new(crate_dir: &Path, module_path: &str, subject: &str, chosen: Option<PathBuf>) -> Self {
        let workspace = crate_dir.ancestors().find(|folder| is_workspace(folder));
        let mut shared = Vec::new();
        for root in [crate_dir].into_iter().chain(workspace) {
            for place in [root.to_owned(), root.join(FUZZ_CRATE)] {
                shared.push(place.join(FAILURES_FOLDER));
                shared.extend(named_folder().map(|named| place.join(named)));
            }
        }
        shared = shared.iter().filter_map(|folder| folder.canonicalize().ok()).collect();
        shared.sort();
        shared.dedup();
        let own = crate_dir.join(FAILURES_FOLDER).join(module_path.replace("::", "."));
        Self { subject: subject.into(), is_chosen: chosen.is_some(), module: chosen.unwrap_or(own), shared }
    }

    pub(super) fn saved_by(&self, test: &str) -> PathBuf {
        self.replayed_by(test).unwrap_or_else(|| self.module.clone())
    }

    /// A campaign that chooses where to save also chooses what to replay.
    pub(super) fn replayed_by(&self, test: &str) -> Option<PathBuf> {
        (!self.is_chosen).then(|| self.module.join(test))
    }

    /// The test that replays a file, if one does.
    pub(super) fn test_of<'a>(&self, file: &'a Path) -> Option<&'a str> {
        let Ok(within) = file.strip_prefix(&self.module) else {
            return self.shared.iter().any(|folder| file.parent() == Some(folder)).then_some(EVERYTHING);
        };
        let folder = within.parent()?.iter().next().map_or(Some(EVERYTHING), |folder| folder.to_str());
        folder.filter(|_| !self.is_chosen)
    }

    /// The subject's scenarios that are in no test's folder, such as the fuzzer's.
    pub(super) fn of_no_test(&self) -> Result<Vec<Saved>, Error> {
        let mut saved = if self.is_chosen { Vec::new() } else { load(&self.module, |_| true)? };
        for folder in &self.shared {
            saved.extend(load(folder, |subject| subject == Some(&self.subject))?);
        }
        Ok(saved)
    }

    /// Every scenario that is saved for the subject, in the same order for every test.
    pub(super) fn all(&self) -> Result<Vec<Saved>, Error> {
        let mut saved = self.of_no_test()?;
        if self.is_chosen {
            saved.extend(load(&self.module, |subject| subject == Some(&self.subject))?);
            return Ok(saved);
        }
        for folder in entries(&self.module).iter().filter(|entry| entry.is_dir()) {
            saved.extend(Saved::load(folder)?);
        }
        Ok(saved)
    }

    /// A waiver that names no subject is for every one.
    pub(super) fn waivers(&self) -> Result<Vec<Saved>, Error> {
        let mut saved = Vec::new();
        for folder in &self.shared {
            saved.extend(load(&folder.join(WAIVED), |subject| subject.is_none_or(|it| it == self.subject))?);
        }
        Ok(saved)
    }

    /// Keeps the module's other tests waiting, in any process. Where a folder cannot be locked, two tests
    /// may both save a fault.
    pub(super) fn lock(&self) -> Option<File> {
        fs::create_dir_all(&self.module).ok()?;
        File::open(&self.module).ok().filter(|folder| folder.lock().is_ok())
    }
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    let mut entries =
        Vec::from_iter(fs::read_dir(folder).into_iter().flatten().flatten().map(|it| it.path()));
    entries.retain(|entry| entry.file_name().is_some_and(|name| !name.as_encoded_bytes().starts_with(b".")));
    entries.sort();
    entries
}

/// The scenario files in the folder itself whose subject is wanted. Other JSON may be there, such as a
/// report. A file that is not even JSON is an error, since it may be a wanted one.
fn load(folder: &Path, is_wanted: impl Fn(Option<&str>) -> bool) -> Result<Vec<Saved>, Error> {
    #[derive(Deserialize)]
    struct Label {
        subject: Option<String>,
    }

    let mut saved = Vec::new();
    for file in entries(folder).iter().filter(|it| it.is_file() && it.extension() == Some("json".as_ref())) {
        let label = serde_json::from_slice::<Label>(&read_limited(file)?);
        if label.map_or_else(|error| !error.is_data(), |label| is_wanted(label.subject.as_deref())) {
            saved.extend(Saved::load(file)?);
        }
    }
    Ok(saved)
}
