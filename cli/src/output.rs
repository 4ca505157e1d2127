//! Where reports go.

use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ratetwin::{Report, SubjectReport, Verdict};

use crate::arguments::Common;
use crate::progress::Meter;

type Render<R> = fn(&R) -> String;

struct File<R> {
    option: &'static str,
    path: PathBuf,
    render: Render<R>,
}

pub(crate) struct Output<R = Report> {
    files: Vec<File<R>>,
    meter: Arc<Meter>,
    shown: usize,
    is_verbose: bool,
    /// The first thing that kept the terminal report from being printed.
    print_error: Option<io::Error>,
}

impl<R> File<R> {
    fn is_stdout(&self) -> bool {
        self.path.as_os_str() == "-"
    }

    fn cannot_write(&self, error: &io::Error) -> String {
        format!("cannot write the {} report to {}: {error}", self.option, self.path.display())
    }

    /// Finds out whether the file can be written, and leaves it as it was.
    fn probe(&self) -> io::Result<()> {
        match fs::metadata(&self.path) {
            // Opening and closing a pipe would end its reader.
            Ok(found) if !found.is_file() && !found.is_dir() => Ok(()),
            Ok(_) => OpenOptions::new().append(true).open(&self.path).map(drop),
            Err(_) if self.path.is_symlink() => fs::File::create(&self.path).map(drop),
            Err(_) => fs::File::create_new(&self.path).map(drop).and_then(|()| fs::remove_file(&self.path)),
        }
    }

    fn write(&self, report: &R) -> Result<(), String> {
        let text = (self.render)(report);
        if self.is_stdout() {
            return to_stdout(text.as_bytes());
        }
        fs::write(&self.path, text).map_err(|error| self.cannot_write(&error))
    }
}

impl<R> Output<R> {
    /// Refuses now what would otherwise lose a long campaign's report at its end.
    pub(crate) fn new<const N: usize>(
        asked: [(&'static str, &Option<PathBuf>, Render<R>); N],
        save: Option<&Path>,
    ) -> Result<Self, String> {
        let files: Vec<File<R>> = (asked.into_iter())
            .filter_map(|(option, path, render)| Some(File { option, path: path.clone()?, render }))
            .collect();
        let absolute = |path: &Path| std::path::absolute(path).ok();
        for (nth, file) in files.iter().enumerate() {
            let is_same = |other: &&File<R>| {
                other.is_stdout() == file.is_stdout() && absolute(&other.path) == absolute(&file.path)
            };
            if let Some(other) = files[..nth].iter().find(is_same) {
                let place =
                    if file.is_stdout() { "standard output".into() } else { file.path.to_string_lossy() };
                return Err(format!("{} and {} cannot both write to {place}", other.option, file.option));
            }
            if !file.is_stdout() {
                // The folder for scenarios is made on demand, and so a report may be meant to go in it.
                let folder = save.filter(|&save| file.path.parent() == Some(save));
                (folder.map_or(Ok(()), fs::create_dir_all).and_then(|()| file.probe()))
                    .map_err(|error| file.cannot_write(&error))?;
            }
        }
        Ok(Self { files, meter: Arc::new(Meter::new()), shown: 0, is_verbose: false, print_error: None })
    }

    pub(crate) fn meter(&self) -> Arc<Meter> {
        Arc::clone(&self.meter)
    }

    /// Writes every report that it can, even if one fails.
    pub(crate) fn write_files(self, report: &R) -> Result<(), String> {
        let mut errors: Vec<String> = self.files.iter().filter_map(|file| file.write(report).err()).collect();
        errors.extend(self.print_error.map(|error| format!("cannot print the report: {error}")));
        if errors.is_empty() { Ok(()) } else { Err(errors.join("; ")) }
    }

    /// The verdict is in the exit status too, so a reader that has gone away changes nothing.
    pub(crate) fn print(&mut self, ansi: &str) {
        self.meter.clear();
        let gap = if self.shown > 0 { "\n" } else { "" };
        let printed = if self.files.iter().any(File::is_stdout) {
            write!(anstream::stderr(), "{gap}{ansi}")
        } else {
            write!(anstream::stdout(), "{gap}{ansi}").and_then(|()| io::stdout().flush())
        };
        let error = printed.err().filter(|error| error.kind() != io::ErrorKind::BrokenPipe);
        self.print_error = self.print_error.take().or(error);
    }
}

impl Output {
    pub(crate) fn prepare(common: &Common) -> Result<Self, String> {
        let asked = [
            ("--json", &common.json, Report::to_json as Render<Report>),
            ("--junit", &common.junit, Report::to_junit),
            ("--html", &common.html, Report::to_html),
        ];
        Ok(Self { is_verbose: common.verbose, ..Self::new(asked, common.save.as_deref())? })
    }

    pub(crate) fn show(&mut self, report: &SubjectReport) {
        self.print(&if self.is_verbose { report.to_verbose_ansi() } else { report.to_ansi() });
        self.shown += 1;
    }

    /// Owns up to the subjects that Ctrl-C kept from starting.
    pub(crate) fn show_unchecked(&mut self, subjects: usize) {
        match subjects {
            0 => {}
            1 => self.print("Interrupted: 1 more subject was not checked.\n"),
            _ => self.print(&format!("Interrupted: {subjects} more subjects were not checked.\n")),
        }
    }

    pub(crate) fn finish(mut self, report: &Report) -> Result<Verdict, String> {
        if report.subjects().len() > 1 {
            self.print(&report.summary_to_ansi());
        }
        self.write_files(report).map(|()| report.verdict())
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
