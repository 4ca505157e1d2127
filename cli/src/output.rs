//! Where reports go.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use ratetwin::{Report, SubjectReport, Verdict};

use crate::arguments::Common;

type Render = fn(&Report) -> String;

pub(crate) struct Output {
    files: Vec<(PathBuf, Render)>,
}

fn is_stdout(path: &Path) -> bool {
    path.as_os_str() == "-"
}

impl Output {
    pub(crate) fn prepare(common: &Common) -> Result<Self, String> {
        let asked = [(&common.json, Report::to_json as Render)];
        Ok(Self {
            files: asked.into_iter().filter_map(|(path, render)| Some((path.clone()?, render))).collect(),
        })
    }

    pub(crate) fn show(&self, report: &SubjectReport) {
        if self.files.iter().any(|(path, _)| is_stdout(path)) {
            let _ = write!(io::stderr(), "{report}");
        } else {
            let _ = write!(io::stdout(), "{report}");
        }
    }

    pub(crate) fn finish(&self, report: &Report) -> Result<Verdict, String> {
        for (path, render) in &self.files {
            if is_stdout(path) {
                to_stdout(render(report).as_bytes())?;
            } else {
                std::fs::write(path, render(report))
                    .map_err(|error| format!("cannot write {}: {error}", path.display()))?;
            }
        }
        Ok(report.verdict())
    }
}

/// A reader that has had enough, as `head` does, is no error.
pub(crate) fn to_stdout(bytes: &[u8]) -> Result<(), String> {
    match io::stdout().write_all(bytes).and_then(|()| io::stdout().flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(format!("cannot write to standard output: {error}"))
        }
        _ => Ok(()),
    }
}
