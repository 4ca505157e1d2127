//! Scenarios as JSON files that people edit.

use std::fmt::{self, Write as _};
use std::fs::{self, File};
use std::io::{self, Read, Write as _};
use std::path::{Path, PathBuf};

use ratetwin_mock::json::{self, Mistake};
use serde::{Deserialize, Serialize};

use super::{FORMAT, Scenario};
use crate::Error;

const MAX_FILE_BYTES: u64 = 16 << 20;
const MAX_NESTING: usize = 16;
const UNITS: &[(&str, &str)] = &[("at", "milliseconds since the Unix epoch")];

impl Scenario {
    /// Reads a scenario. An error gives the line and the cause.
    pub fn from_json(json: &str) -> Result<Self, Error> {
        parse(json).map_err(Error::new)
    }

    /// Reads a scenario file. An error gives the file, the line and the cause.
    pub fn read(path: impl AsRef<Path>) -> Result<Self, Error> {
        Self::from_file_bytes(path.as_ref(), &read_limited(path.as_ref())?)
    }

    pub(crate) fn from_file_bytes(path: &Path, bytes: &[u8]) -> Result<Self, Error> {
        let text = str::from_utf8(bytes).map_err(|error| {
            let line = line_at(bytes, error.valid_up_to());
            format!("line {line}: this is not UTF-8 text; save the file as UTF-8")
        });
        text.and_then(parse).map_err(|cause| Error::new(format!("{}: {cause}", path.display())))
    }

    /// The scenario as JSON, one step to a line.
    pub fn to_json(&self) -> String {
        let settings = spaced(&Self { steps: Vec::new(), ..self.clone() }, ",\n  ");
        let settings =
            settings.strip_prefix('{').and_then(|rest| rest.strip_suffix("]}")).unwrap_or_default();
        let mut json = format!("{{\n  {settings}");
        for (index, step) in self.steps.iter().enumerate() {
            let _ = write!(json, "{}\n    {}", if index == 0 { "" } else { "," }, spaced(step, ", "));
        }
        json + "\n  ]\n}\n"
    }

    /// Saves the scenario in `folder` under a name made of its subject, rule and contents.
    ///
    /// The file appears whole or not at all, and a different scenario is never overwritten.
    pub fn save_in(&self, folder: impl AsRef<Path>) -> Result<PathBuf, Error> {
        let folder = folder.as_ref();
        self.write_new(folder)
            .map_err(|error| Error::new(format!("cannot save in {}: {error}", folder.display())))
    }

    fn write_new(&self, folder: &Path) -> io::Result<PathBuf> {
        let json = self.to_json();
        let words = [self.subject.as_deref(), self.rule.as_deref()].into_iter().flatten().map(file_word);
        let stem =
            format!("{}{:08x}", words.map(|word| word + "-").collect::<String>(), stable_hash(&json) as u32);
        fs::create_dir_all(folder)?;
        let mut draft =
            tempfile::Builder::new().suffix(".draft").make_in(folder, |path| File::create_new(path))?;
        draft.write_all(json.as_bytes())?;
        draft.as_file().sync_all()?;
        let mut path = folder.join(format!("{stem}.json"));
        for copy in 2_u64.. {
            match draft.persist_noclobber(&path) {
                Ok(_) => break,
                Err(refused) if refused.error.kind() != io::ErrorKind::AlreadyExists => {
                    return Err(refused.error);
                }
                Err(_) if Self::read(&path).is_ok_and(|there| there == *self) => break,
                Err(refused) => draft = refused.file,
            }
            path = folder.join(format!("{stem}-{copy}.json"));
        }
        Ok(path)
    }

    /// The JSON Schema of scenario files.
    #[cfg(feature = "schema")]
    pub fn json_schema() -> String {
        format!("{:#}\n", schemars::schema_for!(Self).to_value())
    }
}

impl fmt::Display for Scenario {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.to_json())
    }
}

pub(crate) fn read_limited(path: &Path) -> Result<Vec<u8>, Error> {
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes));
    match read {
        Ok(length) if length as u64 > MAX_FILE_BYTES => {
            Err(Error::new(format!("{}: {}", path.display(), too_large())))
        }
        Ok(_) => Ok(bytes),
        Err(error) => Err(Error::new(format!("cannot read {}: {error}", path.display()))),
    }
}

fn too_large() -> String {
    format!("it is larger than the limit of {} MiB", MAX_FILE_BYTES >> 20)
}

fn parse(text: &str) -> Result<Scenario, String> {
    #[derive(Deserialize)]
    struct Version {
        format: u64,
    }

    if text.len() as u64 > MAX_FILE_BYTES {
        return Err(too_large());
    }
    let text = text.strip_prefix('\u{feff}').unwrap_or(text);
    // A comment is left for the parser to name.
    if !text.trim_start().starts_with(['{', '/', '#']) {
        return Err(r#"line 1: a scenario is a JSON object, such as {"format": 1, "steps": […]}"#.into());
    }
    check_nesting(text.as_bytes())?;
    // A newer file is bound to have fields that we do not know, and they are not the cause.
    if let Ok(Version { format }) = serde_json::from_str(text)
        && format > FORMAT
    {
        return Err(format!(
            "it is in format {format}, newer than format {FORMAT} which this ratetwin reads; upgrade ratetwin"
        ));
    }
    let scenario: Scenario =
        json::read(text.as_bytes(), UNITS).map_err(|Mistake { line, column, cause, .. }| {
            format!("line {line}, column {column}: {}", crate::text::excerpt(&cause, 400))
        })?;
    scenario.validate().map_err(|cause| {
        match line_of_field(text, &cause).or_else(|| line_of_step(text, &cause)) {
            Some(line) => format!("line {line}: {cause}"),
            None => cause,
        }
    })?;
    Ok(scenario)
}

/// The line of the field that `cause` opens with.
fn line_of_field(text: &str, cause: &str) -> Option<usize> {
    let (field, _) = cause.strip_prefix('`')?.split_once('`')?;
    Some(line_at(text.as_bytes(), text.find(&format!("\"{field}\""))?))
}

/// The line of the step that `cause` opens with, as in "step 3: …" or "steps 3 to 5: …".
fn line_of_step(text: &str, cause: &str) -> Option<usize> {
    #[derive(Deserialize)]
    struct Steps<'a> {
        #[serde(borrow)]
        steps: Vec<&'a serde_json::value::RawValue>,
    }

    let number: usize = cause.strip_prefix("step")?.split([' ', ':']).nth(1)?.parse().ok()?;
    let step = *serde_json::from_str::<Steps<'_>>(text).ok()?.steps.get(number.checked_sub(1)?)?;
    Some(line_at(text.as_bytes(), step.get().as_ptr().addr() - text.as_ptr().addr()))
}

fn line_at(bytes: &[u8], offset: usize) -> usize {
    bytes[..offset].split(|&byte| byte == b'\n').count()
}

fn check_nesting(bytes: &[u8]) -> Result<(), String> {
    let (mut depth, mut in_string, mut escaped) = (0_usize, false, false);
    for (offset, byte) in bytes.iter().enumerate() {
        match byte {
            _ if escaped => escaped = false,
            b'\\' => escaped = in_string,
            b'"' => in_string = !in_string,
            b'[' | b'{' if !in_string => depth += 1,
            b']' | b'}' if !in_string => depth = depth.saturating_sub(1),
            _ => {}
        }
        if depth > MAX_NESTING {
            return Err(format!(
                "line {}: nested deeper than the limit of {MAX_NESTING}",
                line_at(bytes, offset)
            ));
        }
    }
    Ok(())
}

/// FNV-1a, which unlike the standard hashers is the same in every release.
pub(crate) fn stable_hash(text: &str) -> u64 {
    text.bytes()
        .fold(0xcbf2_9ce4_8422_2325, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3))
}

/// A subject chooses its own name, so only a harmless part of it reaches the file system.
fn file_word(name: &str) -> String {
    let words: Vec<&str> =
        name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    let word: String = words.join("-").chars().take(60).collect();
    if word.is_empty() { "subject".into() } else { word }
}

/// JSON with a space after each colon and comma, `between_fields` between the outermost fields, and
/// only ASCII, so that no editor hides or folds a character of a key.
fn spaced(value: &impl Serialize, between_fields: &str) -> String {
    struct Spaced<'a> {
        between_fields: &'a str,
        depth: usize,
    }

    impl serde_json::ser::Formatter for Spaced<'_> {
        fn begin_object<W: ?Sized + io::Write>(&mut self, out: &mut W) -> io::Result<()> {
            self.depth += 1;
            out.write_all(b"{")
        }

        fn end_object<W: ?Sized + io::Write>(&mut self, out: &mut W) -> io::Result<()> {
            self.depth -= 1;
            out.write_all(b"}")
        }

        fn begin_object_key<W: ?Sized + io::Write>(&mut self, out: &mut W, first: bool) -> io::Result<()> {
            let separator = if self.depth == 1 { self.between_fields } else { ", " };
            out.write_all(if first { b"" } else { separator.as_bytes() })
        }

        fn begin_object_value<W: ?Sized + io::Write>(&mut self, out: &mut W) -> io::Result<()> {
            out.write_all(b": ")
        }

        fn begin_array_value<W: ?Sized + io::Write>(&mut self, out: &mut W, first: bool) -> io::Result<()> {
            out.write_all(if first { b"" } else { b", " })
        }

        fn write_string_fragment<W: ?Sized + io::Write>(
            &mut self,
            out: &mut W,
            text: &str,
        ) -> io::Result<()> {
            write_ascii(out, text)
        }
    }

    let mut bytes = Vec::new();
    let mut serializer =
        serde_json::Serializer::with_formatter(&mut bytes, Spaced { between_fields, depth: 0 });
    value
        .serialize(&mut serializer)
        .expect("a scenario has only string keys, and a vector takes every write");
    String::from_utf8_lossy(&bytes).into_owned()
}

/// Writes text as the inside of a JSON string, in printable ASCII.
fn write_ascii(out: &mut (impl ?Sized + io::Write), text: &str) -> io::Result<()> {
    text.encode_utf16().try_for_each(|unit| match u8::try_from(unit) {
        Ok(byte @ (b'"' | b'\\')) => out.write_all(&[b'\\', byte]),
        Ok(byte @ b' '..=b'~') => out.write_all(&[byte]),
        _ => write!(out, "\\u{unit:04x}"),
    })
}

pub(crate) fn write_ascii_string(out: &mut Vec<u8>, text: &str) {
    out.push(b'"');
    write_ascii(out, text).expect("a vector takes every write");
    out.push(b'"');
}
